// A row on its way to being an item, and what every part of the table does with cells.
#pragma once

#include <optional>
#include <redraft/cxx/value.hpp>

namespace files {

struct Row {
  /// Takes apart what a reader gives: see formats/rows.hpp.
  explicit Row(rd::Record cells);

  /// The cell as text, spelled as the file has it. Absent for null, a list or a record.
  std::optional<std::string> text(std::string_view column) const;

  /// Both forget the column's spelling.
  void set(std::string_view column, rd::Value value);
  void erase(std::string_view column);

  rd::Record fields;
  rd::Record written;  ///< The spelling of each cell whose value does not show it.
  rd::Value key;       ///< Its key in a JSON object.
  rd::List aliases;    ///< The columns that only repeat another in lower case.
  bool is_a_picture = false;
};

rd::Record without(const rd::Record& record, std::string_view name);

/// What a path such as "messages.0.text" leads to, or null. A name may hold dots itself.
const rd::Value* follow(const rd::Record& row, std::string_view path);

/// A text, number or bool, as text.
std::optional<std::string> label_of(const rd::Value& value);

/// The cells of `columns` as text, joined by '/'. Absent when one is null.
std::optional<std::string> key_of(const rd::Record& row, const std::vector<std::string>& columns);

/// A hash of `fingerprint` and `value`, in which the content of bytes does not count.
uint64_t hash_combine(uint64_t fingerprint, const rd::Value& value);

}  // namespace files
