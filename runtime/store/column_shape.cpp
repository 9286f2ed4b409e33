#include "store/column_shape.hpp"

#include <map>

#include "base/fields.hpp"

namespace redraft {

ColumnShape& ColumnShape::part(const std::string& field) {
  return find_or_add(parts, field);
}

void ColumnShape::add(const Value& value) {
  if (value.is_null() || (kind == RD_REAL && value.kind() == RD_INTEGER)) {
    return;
  }
  if (kind == RD_NULL || (kind == RD_INTEGER && value.kind() == RD_REAL)) {
    kind = value.kind();
  }
  const auto add_to = [this](ColumnShape& inner, const Value& given) {
    inner.add(given);
    is_mixed = is_mixed || inner.is_mixed;
  };
  if (kind != value.kind()) {
    is_mixed = true;
  } else if (kind == RD_LIST) {
    ColumnShape& element = part("");
    std::ranges::for_each(value.list(), [&](const Value& given) { add_to(element, given); });
  } else if (kind == RD_RECORD) {
    for (const auto& [field, given] : value.record()) {
      add_to(part(field), given);
    }
  }
}

Record ColumnShape::feature() const {
  if (kind == RD_LIST) {
    return {{"list", parts.front().feature()}};
  }
  if (kind == RD_RECORD) {
    List fields;
    for (const ColumnShape& field : parts) {
      fields.emplace_back(Record{{"name", field.name}, *field.feature().begin()});
    }
    return {{"struct", std::move(fields)}};
  }
  static const std::map<rd_kind, std::string> types{
      {RD_NULL, "null"},
      {RD_BOOL, "bool"},
      {RD_INTEGER, "int64"},
      {RD_REAL, "float64"},
      {RD_TEXT, "string"},
      {RD_IMAGE, "image"}};
  return {{"dtype", types.at(kind)}};
}

}  // namespace redraft
