#include <fmt/format.h>

#include <redraft/sdk/plugin.hpp>
#include <redraft/sdk/source.hpp>

#include "columns.hpp"
#include "json_rows.hpp"
#include "pictures.hpp"

namespace files {
namespace {

std::filesystem::path image_root(const rd::Record& options) {
  if (options["image_root"].is_null()) {
    return std::filesystem::path(options["path"].text()).parent_path();
  }
  return options["image_root"].text();
}

bool is_missing(const std::filesystem::path& path) {
  std::error_code ignored;
  return !exists(path, ignored);
}

class Table : public rd::Source {
 public:
  explicit Table(const rd::Setup& setup)
      : rows_(
            setup.options["path"].text(),
            {setup.options["max_row_bytes"].integer(), setup.options["max_depth"].integer()}),
        pictures_(setup.options["images"], image_root(setup.options)),
        skips_missing_(setup.options["skip_missing_images"].boolean()),
        id_column_(setup.options["id"].is_null() ? "id" : setup.options["id"].text()) {
    Columns columns;
    rows_.scan([&](const rd::Record& row, int64_t offset) {
      rd::throw_if_cancelled();
      columns.add(row);
      admit(row, offset);
    });
    for (const std::string& name : pictures_.names()) {
      columns.require(name, "images");
    }
    if (!setup.options["id"].is_null()) {
      columns.require(id_column_, "id");
    }
    types_ = columns.types();
    pictures_.retype(types_);
    if (types_.find(id_column_) != nullptr) {
      types_.set("id", "text");
    }
    report_skipped();
  }

  int64_t count() const override { return std::ssize(offsets_); }
  rd::Value fields() const override { return types_; }

  void item(int64_t index, rd::Record& fields) override {
    fields = rows_.read(offsets_[index]);
    if (types_.find("id") != nullptr) {
      fields.set("id", id_of(fields));
    }
    pictures_.load(fields, types_);
  }

 private:
  void admit(const rd::Record& row, int64_t offset) {
    std::vector<std::filesystem::path> paths;
    try {
      id_of(row);
      paths = pictures_.paths(row);
    } catch (const rd::Error& error) {
      throw rows_.file().error_at(offset, error.what());
    }
    const auto missing = skips_missing_ ? std::ranges::find_if(paths, is_missing) : paths.end();
    if (missing == paths.end()) {
      offsets_.push_back(offset);
    } else if (skipped_++ == 0) {
      first_missing_ = missing->string();
    }
  }

  rd::Value id_of(const rd::Record& row) const {
    const rd::Value& id = row[id_column_];
    switch (id.kind()) {
      case RD_NULL:
      case RD_TEXT:
        return id;
      case RD_INTEGER:
        return std::to_string(id.integer());
      case RD_REAL:
        return fmt::format("{}", id.number());
      default:
        throw rd::bad_input(
            fmt::format(
                "the column '{}' names items, so it must hold text or a number, not a {}; set the "
                "option 'id' to another column",
                id_column_,
                rd::kind_name(id.kind())));
    }
  }

  void report_skipped() const {
    if (offsets_.empty()) {
      throw rd::bad_option(
          "images",
          fmt::format("every row lacks a picture, such as {}; check 'image_root'", first_missing_));
    }
    if (skipped_ > 0) {
      rd::warn(
          fmt::format(
              "left out {} of {} rows for missing pictures, such as {}",
              skipped_,
              skipped_ + count(),
              first_missing_));
    }
  }

  JsonRows rows_;
  PictureColumns pictures_;
  bool skips_missing_;
  std::string id_column_;
  std::vector<int64_t> offsets_;
  rd::Record types_;
  int64_t skipped_ = 0;
  std::string first_missing_;
};

}  // namespace
}  // namespace files

RD_PLUGIN(rd::component<files::Table>("table"))
