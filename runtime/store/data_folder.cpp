#include "store/data_folder.hpp"

#include <fmt/format.h>

#include <cmath>
#include <fstream>
#include <set>
#include <unordered_map>

#include "base/console.hpp"
#include "base/json.hpp"
#include "base/parallel.hpp"
#include "base/reading.hpp"
#include "store/column_shape.hpp"
#include "store/files.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

constexpr int data_format = 1;
constexpr const char* rows_name = "metadata.jsonl";
constexpr const char* card_name = "README.md";
constexpr const char* manifest_name = "redraft.json";

bool has_picture(const Value& value) {
  return has_leaf(value, [](const Value& leaf) { return leaf.kind() == RD_IMAGE; });
}

bool is_beyond_json(const Value& leaf) {
  const bool is_infinite = leaf.kind() == RD_REAL && !std::isfinite(leaf.number());
  return is_infinite || leaf.kind() == RD_BYTES || leaf.kind() == RD_TENSOR;
}

class DataWriter {
 public:
  DataWriter(fs::path run, fs::path folder) : run_(std::move(run)), folder_(std::move(folder)) {
    columns_.add(Record{{"id", ""}});
  }

  void survey(const Record& row) {
    ++rows_;
    const List& pictures = row["pictures"].list();
    for (const auto& [name, cell] : row["cells"].record()) {
      ColumnShape& column = columns_.part(name);
      if (std::ranges::count(pictures, Value(name)) == 0) {
        column.add(cell);
      } else if (pictures_[name] != "list<image>") {
        pictures_.set(name, cell.kind() == RD_LIST ? "list<image>" : "image");
      }
    }
  }

  /// After the survey, in which a column of pictures has seen only its other values.
  void settle_columns(const std::string& stage) {
    for (ColumnShape& column : columns_.parts) {
      if (pictures_.find(column.name) != nullptr) {
        settle_pictures(column, stage);
      } else if (column.is_mixed) {
        console::warn(
            fmt::format(
                "{}: the column '{}' holds values of several types; files/table reads that, but "
                "Hugging Face's datasets does not",
                stage,
                column.name));
      }
    }
  }

  /// Its pictures are copied by a later call, or by `copy_pending`.
  Record line_of(const Record& row) {
    if (pending_.size() >= 1024) {
      copy_pending();
    }
    Record line;
    for (const ColumnShape& column : columns_.parts) {
      const Value& cell = row["cells"][column.name];
      if (column.name == "id") {
        line.set("id", unique(row["id"].text()));
      } else if (pictures_[column.name].is_null()) {
        line.set(column.name, cell);
      } else if (column.kind == RD_IMAGE) {
        line.set(column.name + "_file_name", copy_picture(cell));
      } else {
        line.set(column.name + "_file_names", copy_pictures(cell));
      }
    }
    return line;
  }

  void copy_pending() {
    const std::vector<fs::path> names(pending_.begin(), pending_.end());
    pending_.clear();
    parallel_for(names.size(), 4, [&](size_t i) {
      fs::copy_file(run_ / names[i], folder_ / names[i], fs::copy_options::skip_existing);
    });
  }

  int64_t rows() const { return rows_; }

  /// After the lines. JSON is YAML too.
  std::string card(int64_t rows) const {
    List files{rows_name};
    for (const std::string& extension : extensions_) {
      files.emplace_back("images/*/*" + extension);
    }
    const Record config{
        {"config_name", "default"},
        {"data_files", List{Record{{"split", "train"}, {"path", files}}}},
        {"features", columns_.feature()["struct"]}};
    return fmt::format(
        "---\nconfigs: {}\n---\n\n{} rows, written by a generate stage of redraft.\n",
        to_json(List{config}),
        rows);
  }

  std::string manifest(int64_t rows) const {
    return to_json(Record{{"format", data_format}, {"rows", rows}, {"pictures", pictures_}}, 2) +
           "\n";
  }

 private:
  void settle_pictures(ColumnShape& column, const std::string& stage) {
    const bool has_empty_lists = column.kind == RD_LIST && column.parts.front().kind == RD_NULL;
    if (column.is_mixed || (column.kind != RD_NULL && !has_empty_lists)) {
      throw rd::Error(
          RD_FATAL,
          fmt::format(
              "the column '{}' of the stage '{}' holds pictures in some rows, and other values in "
              "others; give each a column of its own",
              column.name,
              stage));
    }
    if (has_empty_lists || pictures_[column.name] != "image") {
      pictures_.set(column.name, "list<image>");
      column = {column.name, RD_LIST, {{"", RD_IMAGE}}};
    } else {
      column.kind = RD_IMAGE;
    }
  }

  /// Items may share an id. The second row of one becomes "id#2".
  std::string unique(const std::string& id) {
    const int64_t uses = ++uses_of_id_[id];
    return uses == 1 ? id : unique(fmt::format("{}#{}", id, uses));
  }

  Value copy_picture(const Value& stored) {
    const Value& name = stored["image"];
    if (!name.is_null()) {
      const fs::path& file = *pending_.emplace(name.text()).first;
      extensions_.insert(file.extension());
      fs::create_directories(folder_ / file.parent_path());
    }
    return name;
  }

  List copy_pictures(const Value& cell) {
    List names;
    for (const Value& stored : cell.kind() == RD_LIST ? cell.list() : List{cell}) {
      if (!stored.is_null()) {
        names.push_back(copy_picture(stored));
      }
    }
    return names;
  }

  fs::path run_;
  fs::path folder_;
  ColumnShape columns_;
  Record pictures_;                   // The type of each column of pictures.
  std::set<std::string> extensions_;  // Of the pictures that were copied.
  std::set<fs::path> pending_;
  int64_t rows_ = 0;
  std::unordered_map<std::string, int64_t> uses_of_id_;
};

/// Release 0.1.0 kept no record. Its folder is as it wrote it when each row is among the `draft`'s,
/// and its other two files are those for so many rows.
bool is_earlier_draft(const fs::path& folder, const fs::path& draft, const DataWriter& writer) {
  std::ifstream earlier(folder / rows_name);
  std::ifstream now(draft / rows_name);
  int64_t rows = 0;
  for (std::string line, candidate; std::getline(earlier, line); ++rows) {
    while (std::getline(now, candidate) && candidate != line) {
    }
    if (!now) {
      return false;
    }
  }
  const auto holds = [&](const char* name, const std::string& text) {
    return fs::is_regular_file(folder / name) && read_text(folder / name) == text;
  };
  return holds(card_name, writer.card(rows)) && holds(manifest_name, writer.manifest(rows));
}

/// None is deleted, since a user's own table may name it.
void add_pictures(const fs::path& draft, const fs::path& folder) {
  std::error_code has_none;
  for (const auto& entry : fs::recursive_directory_iterator(draft / "images", has_none)) {
    const fs::path place = folder / entry.path().lexically_relative(draft);
    if (entry.is_regular_file() && !is_taken(place)) {
      fs::create_directories(place.parent_path());
      move_file(entry, place, {});
    }
  }
}

void publish(
    const fs::path& draft, const fs::path& run, const fs::path& folder, const DataWriter& writer) {
  const OwnFiles own(run);
  const fs::path within = folder.lexically_relative(run);
  const auto claim_like = [&](const fs::path& model) {
    for (const char* name : {card_name, manifest_name, rows_name}) {
      own.claim(within / name, model / name);
    }
  };
  if (!own.lists(within / rows_name) && is_earlier_draft(folder, draft, writer)) {
    claim_like(folder);
  }
  if (!own.lists(within / rows_name) || !is_taken(folder)) {
    check_vacant(folder);
    claim_like(draft);
    move_folder(draft, folder);
    return;
  }

  const auto is_changed = [&](const char* name) {
    return !is_replaceable(folder / name, own.is_ours(within / name));
  };
  for (const char* name : {rows_name, manifest_name}) {
    if (is_changed(name)) {
      console::warn(
          fmt::format(
              "{} was changed by hand, so it stays as it is, and gets no new rows. To get them, "
              "move {} "
              "away; the same command then writes it again with no model call",
              (folder / name).string(),
              folder.string()));
      return;
    }
  }
  add_pictures(draft, folder);
  for (const char* name : {card_name, manifest_name, rows_name}) {
    if (!is_changed(name)) {
      own.move_in(within / name, draft / name);
    }
  }
}

}  // namespace

std::optional<std::string> obstacle_to_column(const std::string& name, const Type& type) {
  if (const std::string marked = "_" + name;
      marked.ends_with("_file_name") || marked.ends_with("_file_names")) {
    return "has a name that the format keeps for the paths of pictures, and needs another";
  }
  if (type.is_list()) {
    return obstacle_to_column(name, type.element());
  }
  if (type == Type("bytes") || type == Type("tensor")) {
    return fmt::format("holds {}, which JSON cannot", type.name());
  }
  return std::nullopt;
}

Value with_pictures_joined(const Value& value) {
  const bool joins = value.kind() == RD_LIST && has_picture(value);
  return joins ? Type("list<image>").convert(value).value_or(value) : value;
}

Record data_row(const std::string& id, const Record& cells) {
  Record kept;
  List pictures;
  for (const auto& [name, cell] : cells) {
    std::optional<std::string> obstacle = obstacle_to_column(name, Type::of(cell));
    if (has_leaf(cell, is_beyond_json)) {
      obstacle = "holds bytes, a tensor or a number that is not finite, which JSON cannot";
    } else if (has_picture(cell) && (name == "id" || !Type("list<image>").convert(cell))) {
      obstacle = "has pictures among other values; give them a column of their own";
    }
    if (obstacle) {
      throw rd::bad_input(fmt::format("the column '{}' {}", name, *obstacle));
    }
    if (has_picture(cell)) {
      pictures.emplace_back(name);
    }
    if (name != "id") {
      kept.set(name, with_pictures_joined(cell));
    }
  }
  return {
      {"id", cells["id"].is_null() ? id : to_key(cells["id"])},
      {"cells", std::move(kept)},
      {"pictures", std::move(pictures)}};
}

void write_data_folder(
    const fs::path& run,
    const fs::path& folder,
    const std::function<void(const VisitRow&)>& for_each_row) {
  fs::create_directories(folder.parent_path());
  const TemporaryFolder scratch(folder.parent_path());
  const fs::path draft = scratch.path() / folder.filename();
  fs::create_directory(draft);

  DataWriter writer(run, draft);
  for_each_row([&](const Record& row) { writer.survey(row); });
  writer.settle_columns(folder.filename());
  put_file(draft / rows_name, [&](std::ostream& lines) {
    for_each_row([&](const Record& row) { lines << to_json(writer.line_of(row)) << '\n'; });
  });
  writer.copy_pending();
  put_file(draft / card_name, writer.card(writer.rows()));
  put_file(draft / manifest_name, writer.manifest(writer.rows()));
  publish(draft, run, folder, writer);
}

}  // namespace redraft
