#include "report/export.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <ranges>

#include "base/json.hpp"

namespace redraft {

namespace {

void for_each_line(
    const Database& database,
    const std::vector<std::string>& stages,
    const std::function<void(std::string_view)>& visit) {
  for (const std::string& stage : stages) {
    database.for_each_item_as_json(
        stage, Database::Transcripts::written_out, [&](std::string_view json) {
          visit(json);
          return true;
        });
  }
}

/// The keys that lead to a field.
using FieldPath = std::vector<std::string>;

/// Calls `visit` with each field that is neither null nor a record. `path` leads to `record`.
void for_each_cell(
    const Record& record,
    FieldPath& path,
    const std::function<void(const FieldPath&, const Value&)>& visit) {
  path.emplace_back();
  for (const auto& [name, value] : record) {
    path.back() = name;
    if (value.kind() == RD_RECORD) {
      for_each_cell(value.record(), path, visit);
    } else if (!value.is_null()) {
      visit(path, value);
    }
  }
  path.pop_back();
}

/// The keys joined by dots. Where two fields would so get one name, a key that holds a dot is
/// quoted, as in TOML.
std::vector<std::string> column_names(const std::map<FieldPath, size_t>& columns) {
  const auto dotted = [](const FieldPath& path) { return fmt::to_string(fmt::join(path, ".")); };
  std::map<std::string, int> uses;
  for (const auto& [path, index] : columns) {
    ++uses[dotted(path)];
  }
  std::vector<std::string> names(columns.size());
  for (const auto& [path, index] : columns) {
    FieldPath keys = path;
    for (std::string& key : keys) {
      if (uses[dotted(path)] > 1 && key.find('.') != std::string::npos) {
        key = to_json(key);
      }
    }
    names[index] = dotted(keys);
  }
  return names;
}

/// Spreadsheets run such a cell, quoted or not. Some trim it first, or narrow a full-width sign.
bool could_be_a_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  const auto opens_it = [&](std::string_view sign) { return text.starts_with(sign); };
  return std::ranges::any_of(std::array{"=", "+", "-", "@", "＝", "＋", "－", "＠"}, opens_it);
}

std::string csv_cell(const Value& value) {
  std::string text = value.is_null() ? "" : to_label(value);
  if (value.is_null() || value.is_number()) {
    return text;
  }
  std::string cell = could_be_a_formula(text) ? "\"'" : "\"";
  size_t copied = 0;
  for (size_t quote = text.find('"'); quote != std::string::npos; quote = text.find('"', copied)) {
    cell.append(text, copied, quote + 1 - copied) += '"';
    copied = quote + 1;
  }
  cell.append(text, copied) += '"';
  return cell;
}

/// Gives the names of the columns, and then each item's cells.
void for_each_row(
    const Database& database,
    const std::vector<std::string>& stages,
    const std::function<void(const std::vector<std::string>&)>& on_header,
    const std::function<void(const List&)>& on_row) {
  // Items differ in their fields, so a first pass finds the columns.
  std::map<FieldPath, size_t> columns;
  const auto add_column = [&](const FieldPath& path, const Value& /*value*/) {
    columns.try_emplace(path, columns.size());
  };
  for (const char* name : {"stage", "position", "id", "status"}) {
    add_column({name}, {});
  }
  FieldPath root;
  for_each_line(database, stages, [&](std::string_view json) {
    for_each_cell(from_json(json).record(), root, add_column);
  });
  on_header(column_names(columns));

  for_each_line(database, stages, [&](std::string_view json) {
    List row(columns.size());
    for_each_cell(from_json(json).record(), root, [&](const FieldPath& path, const Value& value) {
      // A run in progress may have added a field since the first pass.
      if (const auto column = columns.find(path); column != columns.end()) {
        row[column->second] = value;
      }
    });
    on_row(row);
  });
}

}  // namespace

void export_json_lines(
    const Database& database, const std::vector<std::string>& stages, std::FILE* out) {
  for_each_line(database, stages, [&](std::string_view json) { fmt::print(out, "{}\n", json); });
}

void export_csv(const Database& database, const std::vector<std::string>& stages, std::FILE* out) {
  const auto print = [&](const auto& row) {
    fmt::print(out, "{}\r\n", fmt::join(row | std::views::transform(csv_cell), ","));
  };
  for_each_row(database, stages, print, print);
}

void export_flat(const Database& database, const std::vector<std::string>& stages, std::FILE* out) {
  std::vector<std::string> header;
  const auto print = [&](const List& row) {
    std::vector<Record::Field> fields;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i].is_null()) {
        fields.emplace_back(header[i], row[i]);
      }
    }
    fmt::print(out, "{}\n", to_json(Record(std::move(fields))));
  };
  for_each_row(database, stages, [&](const auto& names) { header = names; }, print);
}

}  // namespace redraft
