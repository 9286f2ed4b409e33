#include "plugins/manifest.hpp"

#include <fmt/format.h>

#include "config/toml.hpp"

namespace redraft {

namespace {

/// Adds the ports in `table` to those that the role has brought.
void add_ports(std::vector<Port>& ports, const Setting& table, const std::string& role) {
  for (const Setting& entry : table.entries()) {
    entry.allow_only("a port", {"type", "optional", "help"});
    Port port{
        entry.name,
        parse_type(entry.at("type")),
        entry.boolean_or("optional", false),
        entry.text_or("help", "")};
    Port* from_role = find_named(ports, port.name);
    if (from_role == nullptr) {
      ports.push_back(std::move(port));
    } else if (from_role->type == port.type) {
      *from_role = std::move(port);
    } else {
      entry.fail(
          fmt::format(
              "the role {} gives the port '{}' the type {}, not {}",
              role,
              port.name,
              from_role->type.name(),
              port.type.name()));
    }
  }
}

ComponentSpec parse_component(const Setting& table) {
  table.allow_only(
      "a component",
      {"role",
       "help",
       "inputs",
       "outputs",
       "other_inputs",
       "options",
       "prompted",
       "trainable",
       "uses_device",
       "remote",
       "draws"});
  const Role& role = *find_named(roles(), table.at("role").choice("role", names_of(roles())));
  ComponentSpec spec{table.name, role.name, table.text_or("help", ""), role.inputs, role.outputs};
  add_ports(spec.inputs, table.table_or_empty("inputs"), role.name);
  add_ports(spec.outputs, table.table_or_empty("outputs"), role.name);
  if (const Setting* type = table.find("other_inputs")) {
    spec.other_inputs = parse_type(*type);
  }
  spec.options = parse_options(table.table_or_empty("options"));
  spec.prompted = table.boolean_or("prompted", false);
  if (spec.prompted) {
    spec.outputs.push_back({"reply", Type("text"), true, "The chat model's own words."});
  }
  spec.trainable = table.boolean_or("trainable", false);
  spec.uses_device = table.boolean_or("uses_device", false);
  spec.remote = table.boolean_or("remote", false);
  spec.draws = table.boolean_or("draws", false);
  return spec;
}

}  // namespace

Manifest read_manifest(const std::filesystem::path& file) {
  const Setting root = read_toml(file);
  root.allow_only(
      "a manifest", {"name", "version", "abi", "library", "licence", "help", "components"});
  Manifest manifest{
      root.at("name").text(),
      root.at("version").text(),
      root.text_or("licence", ""),
      root.text_or("help", ""),
      root.at("abi").integer(0),
      root.where.folder(),
      root.at("library").path(),
      root.at("abi").where,
      root.at("library").where};
  std::ranges::transform(
      root.at("components").entries(), std::back_inserter(manifest.components), parse_component);
  return manifest;
}

void check_loadable(const Manifest& manifest) {
  if (manifest.abi != RD_ABI_MAJOR) {
    throw UsageError(
        manifest.abi_where,
        fmt::format(
            "the plugin '{}' is for ABI version {}, but this redraft has version {}; rebuild it "
            "against this redraft's plugin_api",
            manifest.name,
            manifest.abi,
            RD_ABI_MAJOR));
  }
  if (!std::filesystem::is_regular_file(manifest.library)) {
    throw UsageError(
        manifest.library_where,
        fmt::format(
            "the library of the plugin '{}' is missing: {}; build it, or correct 'library'",
            manifest.name,
            manifest.library.string()));
  }
}

}  // namespace redraft
