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

Value essentials_of(const Choice& choice) {
  Record kept;
  for (const char* key : {"use", "backend", "sampling", "reasks", "structured", "background"}) {
    if (const Setting* setting = choice.table.find(key)) {
      kept.set(key, setting->value());
    }
  }
  for (const auto& [name, value] : essentials(choice.component->options, choice.options)) {
    kept.set(name, value);
  }
  return kept;
}

}  // namespace redraft
