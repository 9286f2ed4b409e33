#include "plugins/essentials.hpp"

#include "values/digest.hpp"

namespace redraft {

namespace {

Value essential(const Option& option, const Value& value) {
  if (value.kind() == RD_RECORD) {
    const std::vector<Option> keys = keys_of(option, value.record());
    return keys.empty() ? value : essentials(keys, value.record());
  }
  if (option.is_path() && std::filesystem::is_regular_file(value.text())) {
    return "a file with the digest " + digest_file(value.text());
  }
  return value;
}

}  // namespace

Record essentials(const std::vector<Option>& options, const Record& values) {
  Record kept;
  for (const Option& option : options) {
    const Value& value = values[option.name];
    if (!option.operational && !value.is_null() && value != option.default_value) {
      kept.set(option.name, essential(option, value));
    }
  }
  return kept;
}

}  // namespace redraft
