#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <ranges>
#include <redraft/sdk/plugin.hpp>
#include <redraft/sdk/source.hpp>

#include "table/conversation.hpp"
#include "table/file_columns.hpp"
#include "table/join.hpp"
#include "table/selection.hpp"
#include "table/shaping.hpp"
#include "text.hpp"

namespace files {
namespace {

/// What the one pass over all rows learns.
struct ScanState {
  Selection selection;
  Columns as_read;
  Columns as_shaped;
  bool has_keys = false;
  std::string chat_column;
  std::string first_missing;
};

class Table : public rd::Source {
 public:
  explicit Table(const rd::Setup& setup)
      : shards_(find_data_files(setup.options), setup),
        shaping_(setup.options),
        file_columns_(setup.options),
        id_columns_(texts_of(setup.options["id"])),
        dropped_(columns_of(setup.options["drop"])),
        names_by_key_(id_columns_.empty() && setup.options["rename"]["id"].is_null()),
        skips_missing_(setup.options["skip_missing_images"].boolean()),
        threads_(static_cast<size_t>(setup.threads)) {
    if (id_columns_.empty()) {
      id_columns_ = {"id"};
    }
    if (!setup.options["join"].is_null()) {
      join_.emplace(setup, shards_);
    }
    ScanState scan{Selection(setup.options, shards_)};
    add_samples(scan);
    shards_.scan(
        [&](rd::Record row, const Place& place) { scan_row(std::move(row), place, scan); });
    check_columns(setup.options, scan);
    report_left_out(scan);
    scan.selection.check(scan.as_shaped);
    const auto ids = setup.options["unique_ids"].boolean() ? check_ids(scan) : Ids();
    entries_ = std::move(scan.selection).draw();
    check_rows_without_id(ids);
    settle_types(setup.options, scan);
  }

  int64_t count() const override { return std::ssize(entries_); }
  rd::Value fields() const override { return types_; }
  rd::Value fingerprint() const override { return fmt::format("{:016x}", fingerprint_); }
  rd::Value left_out() const override { return rd::List(left_out_.begin(), left_out_.end()); }
  rd::Value advice() const override { return advice_; }

  rd::Value unlisted_pictures() const override {
    const std::vector<std::string>& names = file_columns_.unlisted();
    return file_columns_.has_images() ? rd::List() : rd::List(names.begin(), names.end());
  }

  void item(int64_t index, rd::Record& fields) override {
    const Place& place = entries_[index].place;
    Row row = row_at(place);
    if (const std::optional<std::string> id = id_of(row); has_ids_) {
      row.set("id", id ? *id : rd::Value());
    }
    std::ranges::for_each(dropped_, [&](const std::string& name) { row.erase(name); });
    fields = std::move(row.fields);
    if (!row.written.empty()) {
      fields.set("@written", std::move(row.written));
    }
    if (entries_[index].index != index) {
      fields.set("@index", int64_t{entries_[index].index});
    }
    depends_on(shards_.path(place));  // The fingerprint leaves out how cells are spelled.
    for (const std::filesystem::path& file : file_columns_.find(fields, origin_of(place))) {
      file.empty() ? may_have_changed() : depends_on(file);
    }
  }

  void complete(rd::Record& fields) const override { file_columns_.open(fields, types_); }

  size_t threads() const override { return file_columns_.pictures().empty() ? 1 : threads_; }

 private:
  using Entry = Selection::Entry;
  using Ids = std::vector<uint64_t>;  // Their hashes, in order.

  Origin origin_of(const Place& place) const {
    return {shards_.folder(), shards_.names()[place.file], shards_.path(place)};
  }

  Row joined(rd::Record cells, const Place& place) {
    Row row(std::move(cells));
    if (join_) {
      join_->extend(row, shards_.stem(place));
    }
    return row;
  }

  Row row_at(const Place& place) {
    Row row = joined(shards_.read(place), place);
    shaping_.apply(row, shards_.path(place));
    return row;
  }

  std::optional<std::string> id_of(const Row& row) const {
    return names_by_key_ && !row.key.is_null() ? row.key.text() : key_of(row.fields, id_columns_);
  }

  void add_samples(ScanState& scan) {
    for (const rd::Record& sample : shards_.samples()) {
      const Row shaped(shaping_.of_sample(sample));
      scan.as_read.add(sample);
      scan.as_shaped.add(shaped.fields);
      file_columns_.notice(shaped, nullptr);
    }
    for (const rd::Record& sample : join_ ? join_->samples() : std::vector<rd::Record>()) {
      file_columns_.notice(Row(shaping_.of_sample(sample)), nullptr);
    }
  }

  void scan_row(rd::Record cells, const Place& place, ScanState& scan) {
    Row row = joined(std::move(cells), place);
    if (shaping_.renames()) {
      scan.as_read.add(row.fields);
    }
    shaping_.apply(row, shards_.path(place));
    scan.as_shaped.add(row.fields);
    scan.has_keys = scan.has_keys || !row.key.is_null();
    const std::optional<std::string> id = id_of(row);
    if (!scan.selection.consider(row, id)) {
      return;
    }
    const Origin origin = origin_of(place);
    if (scan.selection.kept().empty()) {
      scan.chat_column = chat_column_of(row);
    }
    file_columns_.notice(row, &origin);
    file_columns_.check(row.fields);
    if (const auto missing = skips_missing_
                                 ? file_columns_.first_missing_picture(row.fields, origin)
                                 : std::nullopt) {
      scan.first_missing = left_out_.empty() ? *missing : scan.first_missing;
      left_out_.push_back(id.value_or(fmt::format("row {}", place.number)));
      return;
    }
    scan.selection.keep(place);
    for (const rd::Value& alias : row.aliases) {
      row.erase(alias.text());
    }
    fingerprint_ = hash_combine(fingerprint_, std::move(row.fields));
  }

  static std::string chat_column_of(const Row& row) {
    const auto found =
        std::ranges::find_if(row.fields, is_conversation, &rd::Record::Field::second);
    return found != row.fields.end() ? found->first : "";
  }

  void check_columns(const rd::Record& options, const ScanState& scan) const {
    shaping_.check(scan.as_read, scan.as_shaped);
    for (const char* option : {"images", "paths", "id", "drop"}) {
      for (const std::string& name : texts_of(options[option])) {
        // A conversation's `image` has become its `images`.
        if (!name.ends_with('?') && !(shaping_.reads_conversations() && name == "image")) {
          scan.as_shaped.require(name, option);
        }
      }
    }
  }

  /// Only hashes are kept, so two rows that share one are read again.
  Ids check_ids(const ScanState& scan) {
    const std::deque<Entry>& kept = scan.selection.kept();
    Ids ids;
    ids.reserve(kept.size());
    for (const Entry& entry : kept | std::views::filter(&Entry::has_id)) {
      ids.push_back(entry.identity);
    }
    std::ranges::sort(ids);
    std::map<std::string, Place> suspects;
    for (const Entry& entry : kept) {
      if (!entry.has_id || std::ranges::equal_range(ids, entry.identity).size() == 1) {
        continue;
      }
      const auto [twin, is_new] =
          suspects.try_emplace(id_of(row_at(entry.place)).value(), entry.place);
      if (!is_new) {
        throw rd::bad_input(
            fmt::format(
                "{}: the row at {} has the id '{}' too; set 'id' to columns that tell them apart, "
                "which 'row_field' and 'file_field' can add, or set 'unique_ids = false'",
                shards_.locate(entry.place),
                shards_.locate(twin->second),
                twin->first));
      }
    }
    return ids;
  }

  /// The runtime names such a row by its index.
  void check_rows_without_id(const Ids& ids) const {
    for (const Entry& entry : entries_) {
      if (entry.has_id || ids.empty()) {
        continue;
      }
      const uint64_t hash = rd::derive(0, std::to_string(entry.index));
      if (!std::ranges::binary_search(ids, hash)) {
        continue;
      }
      const auto twin = std::ranges::find(entries_, hash, &Entry::identity);
      if (twin != entries_.end()) {
        throw rd::bad_input(
            fmt::format(
                "{}: this row has no id, so its index, {}, would name it, which is the id of the "
                "row at {}; give it an id",
                shards_.locate(entry.place),
                entry.index,
                shards_.locate(twin->place)));
      }
    }
  }

  void settle_types(const rd::Record& options, const ScanState& scan) {
    types_ = scan.as_shaped.types();
    has_ids_ = (names_by_key_ && scan.has_keys) || types_.find(id_columns_.front()) != nullptr;
    std::ranges::for_each(
        dropped_, [&](const std::string& name) { types_ = without(types_, name); });
    file_columns_.settle_types(types_);
    if (has_ids_) {
      types_.set("id", "text");
    }
    for (const char* name : {"caption", "text", "query", "instruction", "problem", "question"}) {
      if (types_[name] == "text") {
        advice_.set("prompt", fmt::format(R"(rename = {{ prompt = "{}" }})", name));
      }
    }
    if (!scan.chat_column.empty() && !shaping_.reads_conversations()) {
      advice_.set("prompt", fmt::format(R"(conversation = "{}")", scan.chat_column));
    }
    for (const std::string& name : file_columns_.unlisted()) {
      std::vector<std::string> listed = texts_of(options["images"]);
      listed.push_back(name);
      if (types_.find(name) != nullptr) {
        advice_.set(name, fmt::format("images = {}", listed));
      }
    }
  }

  void report_left_out(const ScanState& scan) const {
    constexpr size_t most_named = 500;
    const size_t kept = scan.selection.kept().size();
    if (left_out_.empty()) {
      return;
    }
    if (kept == 0) {
      throw rd::bad_option(
          "images",
          "every row lacks a picture, such as " + scan.first_missing + "; check 'image_root'");
    }
    rd::warn(
        fmt::format(
            "left out {} of {} rows for missing pictures, such as {}. They are: {}{}",
            left_out_.size(),
            left_out_.size() + kept,
            scan.first_missing,
            fmt::join(std::span(left_out_).first(std::min(left_out_.size(), most_named)), ", "),
            left_out_.size() > most_named ? " and more" : ""));
  }

  Shards shards_;
  std::optional<Join> join_;
  Shaping shaping_;
  FileColumns file_columns_;
  std::vector<std::string> id_columns_;
  std::vector<std::string> dropped_;
  bool names_by_key_;
  bool has_ids_ = false;
  bool skips_missing_;
  size_t threads_;
  std::deque<Entry> entries_;
  rd::Record types_;
  rd::Record advice_;
  uint64_t fingerprint_ = 0;
  std::vector<std::string> left_out_;
};

}  // namespace
}  // namespace files

RD_PLUGIN(rd::component<files::Table>("table"))
