#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/console.hpp"
#include "base/json.hpp"
#include "catalog/installed.hpp"
#include "catalog/runtime_keys.hpp"
#include "cli/arguments.hpp"
#include "report/table.hpp"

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
    if (!option.rollout_default.is_null()) {
      help += fmt::format(" In RL: {}.", to_json(option.rollout_default));
    }
    const std::string type = option.type + (option.required ? ", required" : "");
    rows.push_back({option.sampling ? "sampling" : "option", prefix + option.name, type, help});
    add_options(rows, prefix + option.name + ".", option.options);
    add_options(rows, prefix + option.name + ".", option.values);
  }
}

void show_component(const Choice& choice) {
  const ComponentSpec& component = *choice.component;
  Rows rows;
  add_ports(rows, "input", component.inputs);
  if (component.other_inputs) {
    rows.push_back({"input", "(any other name)", component.other_inputs->name()});
  }
  add_ports(rows, "output", component.outputs);
  add_options(rows, "", choice.options_with_defaults());
  for (const RuntimeKey& key : runtime_keys(*choice.plugin, component)) {
    rows.push_back({"runtime", key.name, key.type, key.help});
  }
  const Rubric* rubric = choice.rubric;
  fmt::print(
      "\n{} ({}{}): {}\n{}",
      choice.use(),
      component.role,
      rubric != nullptr ? ", a rubric on " + rubric->use.text() : "",
      console::printable(choice.help()),
      align_columns(rows, "  "));
}

}  // namespace

ExitStatus plugin_show(const Arguments& arguments) {
  const Location where{"redraft plugin show"};
  const Catalog catalog = arguments.catalog();
  const std::string& name = arguments.operand(0);
  const size_t slash = name.find('/');
  const Manifest& manifest = catalog.plugin(name.substr(0, slash), where);
  std::vector<Choice> choices;
  for (const std::string& use : slash == std::string::npos ? manifest.uses() : Words{name}) {
    choices.push_back(catalog.find(manifest, use, where));
  }
  const std::string licence = manifest.licence.empty() ? "no licence stated" : manifest.licence;
  fmt::print(
      "{} {} ({}): {}\n{}\ndigest {}\n",
      manifest.name,
      manifest.version,
      console::printable(licence),
      console::printable(manifest.help),
      package::provenance(manifest),
      plugin_digest(manifest));
  std::ranges::for_each(choices, show_component);
  return done;
}

}  // namespace redraft::cli
