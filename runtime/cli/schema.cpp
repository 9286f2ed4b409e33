#include <fmt/format.h>

#include <map>

#include "base/console.hpp"
#include "base/json.hpp"
#include "base/paths.hpp"
#include "catalog/runtime_keys.hpp"
#include "cli/arguments.hpp"
#include "config/toml.hpp"

namespace redraft::cli {

namespace {

Record schema_of_option(const Option& option);

Record with_only(Record properties) {
  return {
      {"type", "object"}, {"properties", std::move(properties)}, {"additionalProperties", false}};
}

Record either(Record one, Record other) {
  return {{"anyOf", List{std::move(one), std::move(other)}}};
}

Record schemas_by_name(const std::vector<Option>& options) {
  Record properties;
  for (const Option& option : options) {
    properties.set(option.name, schema_of_option(option));
  }
  return properties;
}

Record schema_of_record(const Option& option) {
  if (!option.values.empty()) {
    return {{"type", "object"}, {"additionalProperties", schema_of_option(option.values.front())}};
  }
  if (option.options.empty()) {
    return {{"type", "object"}};
  }
  Record table = with_only(schemas_by_name(option.options));
  const Option* shorthand = find_named(option.options, option.shorthand);
  return shorthand != nullptr ? either(std::move(table), schema_of_option(*shorthand)) : table;
}

/// Empty, which admits anything, for a type that JSON Schema has no name for.
Record schema_of_type(const Option& option, std::string_view type) {
  static const std::map<std::string_view, const char*> json_types{
      {"bool", "boolean"},
      {"integer", "integer"},
      {"real", "number"},
      {"text", "string"},
      {"path", "string"},
      {"path_or_id", "string"},
      {"url", "string"},
      {"variable", "string"}};
  if (constexpr std::string_view list = "list<"; type.starts_with(list)) {
    const Record element =
        schema_of_type(option, type.substr(list.size(), type.size() - list.size() - 1));
    return either({{"type", "array"}, {"items", element}}, element);
  }
  if (!json_types.contains(type)) {
    return type == "record" ? schema_of_record(option) : Record();
  }
  Record schema{{"type", json_types.at(type)}};
  if (!option.choices.empty()) {
    schema.set("enum", List(option.choices.begin(), option.choices.end()));
  }
  for (const auto& [key, bound] : {std::pair("minimum", option.min), {"maximum", option.max}}) {
    if (!bound.is_null()) {
      schema.set(key, bound);
    }
  }
  return schema;
}

Record schema_of_option(const Option& option) {
  Record schema = schema_of_type(option, option.type);
  schema.set("description", option.help);
  if (!option.default_value.is_null()) {
    schema.set("default", option.default_value);
  }
  return schema;
}

/// The JSON Schema of a config's table that uses this component. It requires no key, since an
/// included file may give any of them.
Record component_schema(const Choice& choice) {
  Record properties = schemas_by_name(choice.options_with_defaults());
  for (const RuntimeKey& key : runtime_keys(*choice.plugin, *choice.component)) {
    const std::string type = key.type.substr(0, key.type.find(','));
    properties.set(key.name, schema_of_option({key.name, type, key.help}));
  }
  if (choice.component->role == "source") {
    properties.set(
        "like", schema_of_option({"like", "text", "A data set whose keys this one starts from."}));
    if (const Value seed = properties["seed"]; !seed.is_null()) {
      properties.set("seed", either(seed.record(), {{"const", "run"}}));
    }
  }
  properties.set("use", Record{{"const", choice.use()}, {"description", choice.help()}});
  return with_only(std::move(properties));
}

/// Which kind of table names a component of this role.
std::string definition_for(const std::string& role) {
  return role == "source" || role == "advantage" ? role : "model";
}

}  // namespace

ExitStatus schema(const Arguments& arguments) {
  Record whole = read_toml(own_folder() / "cli" / "schema.toml").value().record();
  Record definitions = whole["definitions"].record();

  const Catalog catalog = arguments.catalog();
  std::map<std::string, List> forms;
  for (const Manifest& plugin : catalog.plugins()) {
    if (find_named(catalog.plugins(), plugin.name) != &plugin) {
      continue;  // Another of its name hides it.
    }
    for (const std::string& use : plugin.uses()) {
      try {
        const Choice choice = catalog.find(plugin, use);
        forms[definition_for(choice.component->role)].emplace_back(component_schema(choice));
      } catch (const UsageError& error) {
        console::warn(fmt::format("{} is left out: {}", use, error.what()));
      }
    }
  }
  for (auto& [name, choices] : forms) {
    choices.push_back(definitions["pinned"]);
    definitions.set(name, Record{{"anyOf", std::move(choices)}});
  }
  whole.set("definitions", std::move(definitions));
  fmt::print("{}\n", to_json(whole, 1));
  return done;
}

}  // namespace redraft::cli
