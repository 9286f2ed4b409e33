// Reading a checkpoint's JSON, in which null and absent mean the same.
#pragma once

#include <nlohmann/json.hpp>
#include <redraft/cxx/error.hpp>

namespace vlm {

using Json = nlohmann::json;

inline const Json& field(const Json& object, std::string_view key) {
  static const Json absent;
  return object.contains(key) ? object[key] : absent;
}

template <class Value>
Value field_or(const Json& object, const std::string& key, Value fallback) {
  const Json& value = field(object, key);
  return value.is_null() ? fallback : value.get<Value>();
}

/// Refuses a setting that is present with any value but the one implemented.
inline void require_setting(
    const std::string& where, const Json& object, const std::string& key, const Json& supported) {
  const Json& value = field(object, key);
  if (!value.is_null() && value != supported) {
    throw rd::bad_input(
        where + " has " + key + " = " + value.dump() + ", and only " + supported.dump() +
        " is supported");
  }
}

}  // namespace vlm
