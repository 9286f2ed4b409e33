#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/arguments.hpp"
#include "plugins/console.hpp"
#include "report/table.hpp"
#include "values/json.hpp"

namespace redraft::cli {

namespace {

void add_ports(Rows& rows, const char* direction, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    const std::string type = port.type.name() + (port.optional ? ", optional" : "");
    rows.push_back({direction, port.name, type, port.help});
  }
}

void add_options(Rows& rows, const std::string& prefix, const std::vector<Option>& options) {
  for (const Option& option : options) {
    std::string help = option.help;
    if (!option.choices.empty()) {
      help += fmt::format(" One of: {}.", fmt::join(option.choices, ", "));
    }
    if (!option.default_value.is_null()) {
      help += fmt::format(" Default: {}.", to_json(option.default_value));
    }
    const std::string type = option.type + (option.required ? ", required" : "");
    rows.push_back({option.sampling ? "sampling" : "option", prefix + option.name, type, help});
    add_options(rows, prefix + option.name + ".", option.options);
  }
}

void show_component(const Manifest& manifest, const ComponentSpec& component) {
  Rows rows;
  add_ports(rows, "input", component.inputs);
  if (component.other_inputs) {
    rows.push_back({"input", "(any other name)", component.other_inputs->name()});
  }
  add_ports(rows, "output", component.outputs);
  if (component.prompted) {
    rows.push_back({"option", "backend", "text, required", "The chat model that answers."});
  }
  add_options(rows, "", component.options);
  fmt::print("\n{}/{} ({}): {}\n", manifest.name, component.name, component.role, component.help);
  fmt::print("{}", align_columns(rows, "  "));
}

void show(const Catalog& catalog, const std::string& name) {
  const Location where{"redraft plugin show"};
  const Manifest& manifest = catalog.plugin(name.substr(0, name.find('/')), where);
  const ComponentSpec* only = name == manifest.name ? nullptr : &catalog.component(name, where);
  fmt::print("{} {} ({}): {}\n", manifest.name, manifest.version, manifest.licence, manifest.help);
  for (const ComponentSpec& component : manifest.components) {
    if (only == nullptr || only == &component) {
      show_component(manifest, component);
    }
  }
}

void list(const Catalog& catalog) {
  Rows rows;
  for (const Manifest& manifest : catalog.plugins()) {
    for (const ComponentSpec& component : manifest.components) {
      rows.push_back(
          {manifest.name + "/" + component.name, component.role, manifest.version, component.help});
    }
  }
  fmt::print("{}", align_columns(rows));
  std::ranges::for_each(catalog.refusals(), console::warn);
}

}  // namespace

ExitStatus plugin(const Words& words) {
  constexpr std::string_view usage = "usage: redraft plugin list | show PLUGIN[/COMPONENT]";
  const std::string action = words.empty() ? "" : words.front();
  if (action == "--help" || action == "-h") {
    fmt::print("{}\n", usage);
    return done;
  }
  if (action != "list" && action != "show") {
    throw UsageError(std::string(usage));
  }
  const Words operands = action == "show" ? Words{"PLUGIN[/COMPONENT]"} : Words();
  const auto arguments = Arguments::parse(
      {words.begin() + 1, words.end()}, "plugin " + action, operands, {plugin_path_flag});
  if (arguments && action == "show") {
    show(arguments->catalog(), arguments->operand(0));
  } else if (arguments) {
    list(arguments->catalog());
  }
  return done;
}

}  // namespace redraft::cli
