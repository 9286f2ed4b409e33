#pragma once

#include "base/value.hpp"

namespace redraft {

inline Record without_field(const Record& record, std::string_view name) {
  std::vector<Record::Field> fields(record.begin(), record.end());
  std::erase_if(fields, [&](const Record::Field& field) { return field.first == name; });
  return Record(std::move(fields));
}

/// A record's fields, where null has none.
inline const Record& fields_of(const Value& value) {
  static const Record none;
  return value.is_null() ? none : value.record();
}

/// A list's elements, where null has none.
inline const List& elements_of(const Value& value) {
  static const List none;
  return value.is_null() ? none : value.list();
}

/// The element with that `name`, which is added if it is new.
template <class Element>
Element& find_or_add(std::vector<Element>& elements, const std::string& name) {
  Element* known = find_named(elements, name);
  return known != nullptr ? *known : elements.emplace_back(name);
}

/// Whether the dotted `path` is `whole`, or leads to something in it.
inline bool is_within(std::string_view path, std::string_view whole) {
  return path.starts_with(whole) && (path.size() == whole.size() || path[whole.size()] == '.');
}

}  // namespace redraft
