#include "plugins/options.hpp"

#include <fmt/format.h>

namespace redraft {

namespace {

Option parse_option(const Setting& table) {
  table.allow_only(
      "an option",
      {"type",
       "help",
       "default",
       "required",
       "min",
       "max",
       "choices",
       "options",
       "names_inputs",
       "sampling",
       "rollout_default",
       "operational"});
  Option option{table.name, table.at("type").text(), table.text_or("help", "")};
  if (!option.is_path()) {
    parse_type(table.at("type"));
  }
  option.required = table.boolean_or("required", false);
  option.sampling = table.boolean_or("sampling", false);
  option.names_inputs = table.boolean_or("names_inputs", false);
  option.operational = table.boolean_or("operational", false);
  option.options = parse_options(table.table_or_empty("options"));
  if (const Setting* min = table.find("min")) {
    option.min = min->real();
  }
  if (const Setting* max = table.find("max")) {
    option.max = max->real();
  }
  if (const Setting* choices = table.find("choices")) {
    std::ranges::transform(choices->elements(), std::back_inserter(option.choices), &Setting::text);
  }
  if (const Setting* value = table.find("default")) {
    option.default_value = option_value(option, *value);
  }
  if (const Setting* value = table.find("rollout_default")) {
    option.rollout_default = option_value(option, *value);
  }
  return option;
}

Value path_value(const Option& option, const Setting& setting) {
  const std::filesystem::path path = setting.path();
  if (std::filesystem::exists(path)) {
    return path.string();
  }
  if (option.type == "path_or_id" && setting.text().find_first_of("./~") != 0) {
    return setting.text();
  }
  setting.fail(
      fmt::format(
          "'{}' names {}, which does not exist; a path is relative to the file that gives it",
          setting.name,
          path.string()));
}

Value record_value(const Option& option, const Setting& setting) {
  if (!option.options.empty()) {
    return resolve_options(option.options, setting, "'" + option.name + "'");
  }
  Record record;
  for (const Setting& entry : setting.entries()) {
    record.set(entry.name, option.names_inputs ? Value(entry.real()) : entry.value());
  }
  return record;
}

template <class Number>
Number bound(const Value& given, Number fallback) {
  return given.is_null() ? fallback : static_cast<Number>(given.number());
}

Value typed_value(const Option& option, const Type& type, const Setting& setting) {
  const std::string name = type.name();
  if (type.is_list()) {
    List list;
    for (const Setting& element : setting.elements()) {
      list.push_back(typed_value(option, type.element(), element));
    }
    return list;
  }
  if (name == "bool") {
    return setting.boolean();
  }
  if (name == "integer") {
    return setting.integer(bound(option.min, INT64_MIN), bound(option.max, INT64_MAX));
  }
  if (name == "real") {
    return setting.real(
        bound(option.min, -Setting::unbounded), bound(option.max, Setting::unbounded));
  }
  if (name == "text") {
    return option.choices.empty() ? setting.text() : setting.choice(option.name, option.choices);
  }
  if (name == "record") {
    return record_value(option, setting);
  }
  if (!type.convert(setting.value())) {
    setting.fail_expecting("of type " + name);
  }
  return setting.value();
}

}  // namespace

Type parse_type(const Setting& setting) {
  try {
    return Type(setting.text());
  } catch (const rd::Error& error) {
    setting.fail(error.what());
  }
}

std::vector<Option> parse_options(const Setting& table) {
  std::vector<Option> options;
  std::ranges::transform(table.entries(), std::back_inserter(options), parse_option);
  return options;
}

Value option_value(const Option& option, const Setting& setting) {
  return option.is_path() ? path_value(option, setting)
                          : typed_value(option, Type(option.type), setting);
}

Record resolve_options(
    const std::vector<Option>& options,
    const Setting& table,
    std::string_view owner,
    const std::vector<std::string>& other_keys) {
  std::vector<std::string> keys = names_of(options);
  keys.insert(keys.end(), other_keys.begin(), other_keys.end());
  table.allow_only(owner, keys);

  Record values;
  for (const Option& option : options) {
    const Setting* setting = table.find(option.name);
    if (setting == nullptr && option.required) {
      table.fail(fmt::format("{} needs the key '{}'. {}", owner, option.name, option.help));
    }
    values.set(
        option.name, setting != nullptr ? option_value(option, *setting) : option.default_value);
  }
  return values;
}

}  // namespace redraft
