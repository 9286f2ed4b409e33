// Outputs in a benchmark's own layout: files named after their items, or a table's rows.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <mutex>
#include <ranges>

#include "base/console.hpp"
#include "base/json.hpp"
#include "stages/score/output_files.hpp"
#include "stages/score/output_source.hpp"
#include "stages/score/pairing.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

/// By the position of the item: its cell, or why it has none.
using Cells = std::vector<std::variant<Value, rd::Error>>;

/// The columns that tell which row is an item's, when the layout has no `key`. A table names a
/// picture's file, which tells nothing of the item's pixels.
FieldNames shared_columns(const OutputLayout& layout, const Dataset& rows, const Dataset& items) {
  FieldNames shared{"id"};
  for (const Port& column : rows.fields().known) {
    const Port* field = find_named(items.fields().known, column.name);
    if (field != nullptr && field->type != Type("image") && field->type != Type("list<image>")) {
      shared.insert(column.name);
    }
  }
  for (const StoredPort& stored : layout) {
    shared.erase(stored.column ? stored.column->text() : "");
  }
  return shared;
}

/// A `key` is the id, and then nothing else counts.
ItemContent content_for_join(const StoredPort& stored, const FieldNames& shared, const Item& item) {
  Record fields;
  if (stored.key) {
    List key;
    for (const Setting& field : *stored.key) {
      key.push_back(item.fields[field.text()]);
    }
    fields.set("id", std::move(key));
  } else {
    for (const std::string& name : shared) {
      fields.set(name, item.fields[name]);
    }
  }
  return ItemContent(fields);
}

/// The two sides of a join. What only one has cannot tell rows apart, and is left out.
struct JoinSides {
  JoinSides(const StoredPort& stored, const FieldNames& shared, Dataset& table, Dataset& data) {
    table.for_each([&](const Item& row) {
      rows.push_back(content_for_join(stored, shared, row));
      cells.push_back(row.fields[stored.column->text()]);
    });
    std::vector<int64_t> indexes;
    bool is_drawn = false;
    data.for_each([&](const Item& item) {
      items.push_back(content_for_join(stored, shared, item));
      indexes.push_back(item.index);
      is_drawn = is_drawn || item.index != item.position;
    });
    // Where only its place tells whose a row is, that is the item's place before any draw.
    if (is_drawn && std::ranges::count(rows, rows.front()) == std::ssize(rows) &&
        std::ranges::count(items, items.front()) == std::ssize(items)) {
      for (size_t i = 0; i < rows.size(); ++i) {
        rows[i].id = std::to_string(i);
      }
      std::ranges::for_each(items, [](ItemContent& item) { item.id.reset(); });
    }

    const auto has_ids = [](const std::vector<ItemContent>& side) {
      return std::ranges::any_of(side, [](const ItemContent& one) { return one.id.has_value(); });
    };
    if (has_ids(items) && has_ids(rows)) {
      return;
    }
    // Items with no id go by their index from 0, as `redraft export` writes them.
    const bool by_index =
        fields_in(rows).empty() &&
        std::ranges::count(rows, std::optional<std::string>("0"), &ItemContent::id) > 0;
    for (size_t i = 0; i < items.size(); ++i) {
      items[i].id = by_index ? std::optional(std::to_string(indexes[i])) : std::nullopt;
    }
    for (ItemContent& row : rows) {
      row.id = by_index ? row.id : std::nullopt;
    }
  }

  std::vector<ItemContent> items;
  std::vector<ItemContent> rows;
  List cells;  ///< One for each row.
};

std::map<ItemContent, std::vector<size_t>> group_equals(const std::vector<ItemContent>& side) {
  std::map<ItemContent, std::vector<size_t>> groups;
  for (size_t i = 0; i < side.size(); ++i) {
    groups[side[i]].push_back(i);
  }
  return groups;
}

/// Equal rows and items pair off in order. When their numbers differ, other than by `--limit`,
/// there is no telling whose row is whose, so none of those items has one.
Cells join_rows(
    const StoredPort& stored, const JoinSides& sides, bool is_limited, const std::string& file) {
  const Pairing pairing = pair_items(sides.items, sides.rows);
  const auto equal_rows = group_equals(sides.rows);
  const std::string advice = "give a 'key' that tells them apart";

  // A row that is there in another form is not the maker's omission.
  const int64_t pairs = std::ranges::count_if(pairing.partners, &std::optional<size_t>::has_value);
  const bool rows_are_left = pairs < std::ssize(sides.rows) && !is_limited;
  const std::string no_row = fmt::format("{} has no row for it", file);
  Cells joined(
      sides.items.size(),
      rows_are_left ? rd::bad_input(no_row + ", but has rows of no item; check the 'key'")
                    : absent_output(no_row));
  size_t guessed = 0;
  for (const auto& [content, alike] : group_equals(sides.items)) {
    const std::optional<size_t> first = pairing.partners[alike.front()];
    if (!first) {
      continue;
    }
    const std::vector<size_t>& theirs = equal_rows.at(sides.rows[*first]);
    const bool has_key = content != ItemContent() && (!stored.key || !stored.key->empty());
    if (theirs.size() < alike.size() || (theirs.size() > alike.size() && !is_limited)) {
      const rd::Error doubt = rd::bad_input(
          fmt::format(
              "{} has {} row(s) for {} item(s) {}; {}",
              file,
              theirs.size(),
              alike.size(),
              has_key ? "with its key" : "in all",
              advice));
      std::ranges::for_each(alike, [&](size_t position) { joined[position] = doubt; });
      continue;
    }
    for (size_t i = 0; i < alike.size(); ++i) {
      joined[alike[i]] = sides.cells[theirs[i]];
    }
    const auto is_other = [&](size_t row) { return sides.cells[row] != sides.cells[*first]; };
    guessed += has_key && std::ranges::any_of(theirs, is_other) ? alike.size() : 0;
  }
  if (guessed > 0) {
    console::warn(
        fmt::format(
            "{}: {} item(s) share their key with rows whose '{}' differs, and are paired with them "
            "in order; unless the rows are in the data's order, {}",
            file,
            guessed,
            stored.column->text(),
            advice));
  }
  if (!pairing.differing.empty()) {
    console::warn(
        console::printable(
            fmt::format(
                "{}: rows differ from their items in {}; is the data the same?",
                file,
                pairing.differing_text())));
  }
  return joined;
}

class FolderOutputs final : public OutputSource {
 public:
  FolderOutputs(const Setting& folder, OutputLayout layout, const Catalog& catalog)
      : folder_(folder.path()), layout_(std::move(layout)), catalog_(catalog) {
    const auto is_in_a_table = [](const StoredPort& stored) { return stored.column.has_value(); };
    is_table_ = fs::is_regular_file(folder_) && std::ranges::all_of(layout_, is_in_a_table);
    if (!is_table_ && !fs::is_directory(folder_)) {
      folder.fail(fmt::format("there is no folder {}", folder_.string()));
    }
  }

  void open(Dataset& items) override {
    for (const StoredPort& stored : layout_) {
      if (!stored.column) {
        continue;
      }
      const fs::path file = is_table_ ? folder_ : folder_ / stored.names.front().name_for({});
      Dataset rows(table_in_file(file), catalog_);
      rows.open(std::nullopt, 1);
      const std::vector<std::string> columns = names_of(rows.fields().known);
      const std::string what = fmt::format("column of {}", file.string());
      stored.column->choice(what, columns);
      for (const Setting& field : stored.key.value_or(std::vector<Setting>())) {
        field.choice(what, columns);
      }
      const JoinSides sides(stored, shared_columns(layout_, rows, items), rows, items);
      cells_[stored.port.text] = join_rows(stored, sides, items.is_limited(), file.filename());
    }
  }

  Result recall(const Item& item, const std::string& call, const ReadFile& read) override {
    Result result;
    for (const StoredPort& stored : layout_) {
      if (!stored.port.text.starts_with(call + ".")) {
        continue;
      }
      const Value value = stored.column ? from_cell(stored, item) : from_files(stored, item, read);
      std::optional<Value> converted = stored.type.convert(value);
      if (!converted) {
        throw rd::bad_input(
            fmt::format(
                "{} is {}, but its cell is {}",
                stored.port.text,
                stored.type.name(),
                Type::of(value).name()));
      }
      result.output.set(stored.port.path.front(), std::move(*converted));
    }
    return result;
  }

  void warn_of_gaps() const override {
    constexpr size_t most_named = 3;
    for (const StoredPort& stored : layout_) {
      if (const auto gaps = gaps_.find(stored.port.text); gaps != gaps_.end()) {
        const auto named = gaps->second | std::views::values | std::views::take(most_named);
        console::warn(
            console::printable(
                fmt::format(
                    "{} item(s) have no {}, and are judged with {} in its place: {}{}",
                    gaps->second.size(),
                    stored.port.text,
                    to_json(*stored.fallback),
                    fmt::join(named, ", "),
                    gaps->second.size() > most_named ? ", ..." : "")));
      }
    }
  }

 private:
  Value fall_back(const StoredPort& stored, const Item& item, std::string absent) {
    const std::scoped_lock lock(mutex_);
    gaps_[stored.port.text][item.position] = std::move(absent);
    return *stored.fallback;
  }

  Value from_cell(const StoredPort& stored, const Item& item) {
    const auto& cell = cells_.at(stored.port.text).at(item.position);
    if (const auto* absence = std::get_if<rd::Error>(&cell)) {
      throw rd::Error(absence->status(), absence->what());
    }
    Value value = std::get<Value>(cell);
    if (value.kind() == RD_LIST && stored.type == Type("text")) {
      value = value.list().empty() ? Value() : Value(value.list().front());
    }
    if (value.is_null() && !stored.fallback) {
      throw absent_output(fmt::format("its row has no '{}'", stored.column->text()));
    }
    return value.is_null() ? fall_back(stored, item, "the cell of item " + item.id) : value;
  }

  Value from_files(const StoredPort& stored, const Item& item, const ReadFile& read) {
    std::vector<std::string> tried;
    for (const FilePattern& name : stored.names) {
      List values;
      for (const fs::path& file : name.find(folder_, item, listings_)) {
        values.push_back(read(file, stored.kind));
      }
      if (!values.empty()) {
        return name.is_list() ? Value(values) : values.front();
      }
      tried.push_back(name.name_for(item));
    }
    if (!stored.fallback) {
      throw absent_output(fmt::format("there is no {}", fmt::join(tried, " or ")));
    }
    return fall_back(stored, item, tried.front());
  }

  fs::path folder_;
  OutputLayout layout_;
  const Catalog& catalog_;
  bool is_table_ = false;
  FolderListings listings_;
  std::map<std::string, Cells> cells_;  // By port.
  std::mutex mutex_;
  std::map<std::string, std::map<int64_t, std::string>> gaps_;  // By port and item: what is absent.
};

}  // namespace

std::unique_ptr<OutputSource> folder_outputs(
    const Setting& folder, OutputLayout layout, const Catalog& catalog) {
  return std::make_unique<FolderOutputs>(folder, std::move(layout), catalog);
}

}  // namespace redraft
