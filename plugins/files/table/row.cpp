#include "table/row.hpp"

#include <fmt/format.h>

#include <redraft/cxx/json.hpp>
#include <redraft/cxx/random.hpp>

#include "text.hpp"

namespace files {
namespace {

const rd::Value* child_of(const rd::Value& value, std::string_view name) {
  if (value.kind() == RD_RECORD) {
    return value.record().find(name);
  }
  const size_t index = parse_whole<size_t>(name).value_or(SIZE_MAX);
  const bool exists = value.kind() == RD_LIST && index < value.list().size();
  return exists ? &value.list()[index] : nullptr;
}

/// Whether a template and `label_of` both print the value so.
bool shows(const rd::Value& value, const std::string& spelling) {
  return label_of(value) == spelling && rd::value_to_json(value).dump() == spelling;
}

}  // namespace

Row::Row(rd::Record cells) : fields(std::move(cells)) {
  const auto take = [this](std::string_view name) {
    const rd::Value value = fields[name];
    if (!value.is_null()) {
      fields = without(fields, name);
    }
    return value;
  };
  key = take("@key");
  if (const rd::Value names = take("@aliases"); !names.is_null()) {
    aliases = names.list();
  }
  is_a_picture = !take("@picture").is_null();
  if (const rd::Value spellings = take("@written"); !spellings.is_null()) {
    // A field within a record is not looked up, since a record may have very many.
    std::vector<rd::Record::Field> needed;
    for (const auto& [column, spelling] : spellings.record()) {
      if (const rd::Value* value = fields.find(column);
          value == nullptr || !shows(*value, spelling.text())) {
        needed.emplace_back(column, spelling);
      }
    }
    written = rd::Record(std::move(needed));
  }
}

std::optional<std::string> Row::text(std::string_view column) const {
  const rd::Value* spelling = written.find(column);
  const rd::Value* value = spelling != nullptr ? spelling : follow(fields, column);
  return value != nullptr ? label_of(*value) : std::nullopt;
}

void Row::set(std::string_view column, rd::Value value) {
  fields.set(column, std::move(value));
  written = without(written, column);
}

void Row::erase(std::string_view column) {
  fields = without(fields, column);
  written = without(written, column);
}

rd::Record without(const rd::Record& record, std::string_view name) {
  std::vector<rd::Record::Field> kept(record.begin(), record.end());
  std::erase_if(kept, [&](const rd::Record::Field& field) { return field.first == name; });
  return rd::Record(std::move(kept));
}

const rd::Value* follow(const rd::Record& row, std::string_view path) {
  const rd::Value* whole = row.find(path);
  const size_t dot = path.rfind('.');
  if (whole != nullptr || dot == path.npos) {
    return whole;
  }
  const rd::Value* parent = follow(row, path.substr(0, dot));
  return parent != nullptr ? child_of(*parent, path.substr(dot + 1)) : nullptr;
}

std::optional<std::string> label_of(const rd::Value& value) {
  switch (value.kind()) {
    case RD_TEXT:
      return value.text();
    case RD_BOOL:
      return fmt::format("{}", value.boolean());
    case RD_INTEGER:
      return std::to_string(value.integer());
    case RD_REAL:
      return fmt::format("{}", value.number());
    default:
      return std::nullopt;
  }
}

std::optional<std::string> key_of(const rd::Record& row, const std::vector<std::string>& columns) {
  std::optional<std::string> key;
  for (const std::string& column : columns) {
    if (row[column].is_null()) {
      return std::nullopt;
    }
    const std::optional<std::string> label = label_of(row[column]);
    if (!label) {
      throw rd::bad_input(
          fmt::format(
              "the column '{}' names items, so it must hold text or a number, not a {}; set the "
              "option 'id' to another column",
              column,
              rd::kind_name(row[column].kind())));
    }
    key = key ? *key + "/" + *label : *label;
  }
  return key;
}

uint64_t hash_combine(uint64_t fingerprint, const rd::Value& value) {
  fingerprint = rd::derive(fingerprint, label_of(value).value_or(rd::kind_name(value.kind())));
  if (value.kind() == RD_LIST) {
    for (const rd::Value& element : value.list()) {
      fingerprint = hash_combine(fingerprint, element);
    }
  } else if (value.kind() == RD_RECORD) {
    for (const auto& [name, field] : value.record()) {
      fingerprint = hash_combine(rd::derive(fingerprint, name), field);
    }
  }
  return fingerprint;
}

}  // namespace files
