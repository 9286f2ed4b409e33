// Values to and from JSON. Needs nlohmann_json.
#pragma once

#include <limits>
#include <nlohmann/json.hpp>
#include <redraft/cxx/value.hpp>

namespace rd {

using Json = nlohmann::ordered_json;

inline Value json_to_value(const Json& json) {
  if (json.is_object()) {
    std::vector<Record::Field> fields;
    for (const auto& [name, field] : json.items()) {
      fields.emplace_back(name, json_to_value(field));
    }
    return Record(std::move(fields));
  }
  if (json.is_array()) {
    List list;
    for (const Json& element : json) {
      list.push_back(json_to_value(element));
    }
    return list;
  }
  if (json.is_string()) {
    return json.get<std::string>();
  }
  if (json.is_boolean()) {
    return json.get<bool>();
  }
  if (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
    return json.dump();  // Such a number is an id, and a real would lose its digits.
  }
  if (json.is_number_integer()) {
    return json.get<int64_t>();
  }
  return json.is_number() ? Value(json.get<double>()) : Value();
}

/// Bytes, images and tensors become null.
inline Json value_to_json(const Value& value) {
  switch (value.kind()) {
    case RD_BOOL:
      return value.boolean();
    case RD_INTEGER:
      return value.integer();
    case RD_REAL:
      return value.number();
    case RD_TEXT:
      return value.text();
    case RD_LIST: {
      Json array = Json::array();
      for (const Value& element : value.list()) {
        array.push_back(value_to_json(element));
      }
      return array;
    }
    case RD_RECORD: {
      Json object = Json::object();
      for (const auto& [name, field] : value.record()) {
        object[name] = value_to_json(field);
      }
      return object;
    }
    default:
      return nullptr;
  }
}

}  // namespace rd
