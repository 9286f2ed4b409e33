#include "catalog/manifest.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "catalog/installed.hpp"
#include "catalog/package_id.hpp"
#include "config/toml.hpp"

namespace redraft {

namespace {

Port required(std::string name, std::string_view type) {
  return {std::move(name), Type(type)};
}

Port optional(std::string name, std::string_view type) {
  return {std::move(name), Type(type), true};
}

Port on_scale(Port port, Value scale) {
  port.scale = std::move(scale);
  return port;
}

std::vector<Role> make_roles() {
  const Port prompt = required("prompt", "text");
  const Port instruction = required("instruction", "text");
  const Port images = optional("images", "list<image>");
  const Port output = required("output", "image");
  const Port trace = optional("trace", "text");
  return {
      {"thinker", {prompt, images}, {required("trace", "text"), instruction}},
      {"editor", {instruction, images, trace}, {required("image", "image")}},
      {"verifier",
       {prompt, images, output},
       {required("verdict", "bool"),
        on_scale(required("confidence", "real"), List{0, 1}),
        optional("explanation", "text"),
        optional("edit", "text")}},
      {"judge",
       {prompt, images, output, trace, optional("references", "list<image>")},
       {on_scale(required("scores", "record"), "scale"), optional("reasons", "record")}},
      {"reward", {}, {required("score", "real")}},
      {"advantage", {}, {required("advantages", "list<real>")}},
      {"source", {required("index", "integer")}, {}},
      {"chat",
       {required("messages", "list<record>"),
        optional("reply_schema", "text"),
        optional("want_logprobs", "bool"),
        optional("want_images", "bool")},
       {required("content", "list"),
        required("finish", "text"),
        optional("reasoning", "text"),
        optional("usage", "record"),
        optional("picture_sizes", "list<record>"),
        optional("logprobs", "list<record>")}},
      {"tool", {}, {}}};
}

/// Adds the ports in `table` to those that the role has brought.
void add_ports(std::vector<Port>& ports, const Setting& table, const std::string& role) {
  for (const Setting& entry : table.entries()) {
    entry.allow_only("a port", {"type", "optional", "help", "scale", "path"});
    Port port{
        entry.name,
        parse_type(entry.at("type")),
        entry.boolean_or("optional", false),
        entry.text_or("help", "")};
    port.is_path = entry.boolean_or("path", false);
    Port* from_role = find_named(ports, port.name);
    if (from_role == nullptr) {
      ports.push_back(std::move(port));
    } else if (from_role->type == port.type) {
      port.scale = from_role->scale;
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

Value parse_scale(const Setting& scale, const ComponentSpec& spec) {
  if (scale.is_text()) {
    std::vector<std::string> names = names_of(spec.options);
    std::ranges::copy(names_of(spec.inputs), std::back_inserter(names));
    return scale.choice("option or input", names);
  }
  const auto ends = scale.elements();
  if (ends.size() != 2 || ends[0].real() >= ends[1].real()) {
    scale.fail_expecting("[lowest, highest], or the name of an option or an input");
  }
  return scale.value();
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
       "draws",
       "sampling_per_item",
       "lazy_pictures",
       "function"});
  const Role& role = *find_named(roles(), table.at("role").choice("role", names_of(roles())));
  ComponentSpec spec{table.name, role.name, table.text_or("help", ""), role.inputs, role.outputs};
  add_ports(spec.inputs, table.table_or_empty("inputs"), role.name);
  add_ports(spec.outputs, table.table_or_empty("outputs"), role.name);
  if (const Setting* type = table.find("other_inputs")) {
    spec.other_inputs = parse_type(*type);
  }
  spec.options = parse_options(table.table_or_empty("options"));
  for (const Setting outputs = table.table_or_empty("outputs");
       const Setting& port : outputs.entries()) {
    if (const Setting* scale = port.find("scale")) {
      find_named(spec.outputs, port.name)->scale = parse_scale(*scale, spec);
    }
  }
  spec.prompted = table.boolean_or("prompted", false);
  if (spec.prompted) {
    spec.outputs.push_back({"reply", Type("text"), true, "The chat model's own words."});
  }
  spec.trainable = table.boolean_or("trainable", false);
  spec.uses_device = table.boolean_or("uses_device", false);
  spec.remote = table.boolean_or("remote", false);
  spec.draws = table.boolean_or("draws", false);
  spec.sampling_per_item = table.boolean_or("sampling_per_item", false);
  if (spec.sampling_per_item && !spec.remote) {
    table.at("sampling_per_item").fail("this is only for a component with 'remote = true'");
  }
  spec.lazy_pictures = table.boolean_or("lazy_pictures", false);
  spec.function = table.text_or("function", "");
  return spec;
}

Rubric parse_rubric(const Setting& table) {
  table.allow_only("a component with 'use'", {"use", "help", "defaults"});
  table.at("use").text();
  return {table.name, table.text_or("help", ""), table.at("use"), table.table_or_empty("defaults")};
}

void add_components(Manifest& manifest, const Setting& tables) {
  for (const Setting& table : tables.entries()) {
    if (!package::is_name(table.name)) {
      table.fail(fmt::format("a component's name must be {}", package::name_rule));
    }
    if (table.find("use") != nullptr) {
      manifest.rubrics.push_back(parse_rubric(table));
    } else if (manifest.code().empty()) {
      table.fail(
          fmt::format(
              "'{}' has no code: give the manifest a 'library' or a 'python' file, or build on "
              "another component with 'use'",
              table.name));
    } else if (table.boolean_or("lazy_pictures", false) && !manifest.python.empty()) {
      table.at("lazy_pictures").fail("a Python plugin always gets pixels; remove this key");
    } else {
      manifest.components.push_back(parse_component(table));
    }
  }
}

void add_code(Manifest& manifest, const Setting& root) {
  const Setting* library = root.find("library");
  const Setting* python = root.find("python");
  if (library != nullptr && python != nullptr) {
    python->fail("a plugin has either 'library' or 'python', not both");
  }
  manifest.library_where = root.where;
  if (library != nullptr) {
    manifest.library = library->path();
    manifest.library_where = library->where;
  } else if (python != nullptr) {
    manifest.python = python->path();
    manifest.library_where = python->where;
  }
  if (const Setting* planner = root.find("planner")) {
    manifest.planner = planner->path();
    manifest.planner_where = planner->where;
  }
  // Only compiled code must state its ABI.
  const Setting* abi = library != nullptr ? &root.at("abi") : root.find("abi");
  manifest.abi = abi != nullptr ? abi->integer(0) : 1;
  manifest.abi_where = abi != nullptr ? abi->where : root.where;
}

const std::string& text_like(
    const Setting& setting, bool (*accepts)(std::string_view), std::string_view rule) {
  if (!accepts(setting.text())) {
    setting.fail_expecting(rule);
  }
  return setting.text();
}

}  // namespace

const std::vector<Role>& roles() {
  static const std::vector<Role> all = make_roles();
  return all;
}

std::vector<std::string> Manifest::uses() const {
  std::vector<std::string> uses = names_of(components);
  std::ranges::transform(rubrics, std::back_inserter(uses), &Rubric::name);
  for (std::string& use : uses) {
    use.insert(0, name + "/");
  }
  return uses;
}

Manifest read_manifest(const std::filesystem::path& file) {
  return parse_manifest(read_toml(file));
}

Manifest parse_manifest(const Setting& root) {
  root.allow_only(
      "a manifest",
      {"name",
       "version",
       "abi",
       "library",
       "python",
       "planner",
       "environment",
       "licence",
       "help",
       "components"});
  Manifest manifest{
      .name = text_like(root.at("name"), package::is_name, package::name_rule),
      .version = text_like(root.at("version"), package::is_version, package::version_rule),
      .licence = root.text_or("licence", ""),
      .help = root.text_or("help", ""),
      .folder = std::filesystem::weakly_canonical(root.where.folder())};
  add_code(manifest, root);
  if (const Setting* variables = root.find("environment")) {
    for (const Setting& variable : variables->elements()) {
      manifest.environment.push_back(
          text_like(variable, package::is_variable, R"(variables' names, as in ["HF_TOKEN"])"));
    }
  }
  add_components(manifest, root.at("components"));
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
  if (!manifest.code().empty() && !std::filesystem::is_regular_file(manifest.code())) {
    const bool native = !manifest.library.empty();
    throw UsageError(
        manifest.library_where,
        fmt::format(
            "the {} of the plugin '{}' is missing: {}; {}",
            native ? "library" : "Python file",
            manifest.name,
            manifest.code().string(),
            native ? "build it, or correct 'library'" : "correct 'python'"));
  }
  package::check_platform(package::platform_of(manifest.library), manifest.library_where);
  if (manifest.installed) {
    package::check_unaltered(manifest, package::CheckDepth::quick);
  }
}

std::string plugin_digest(const Manifest& manifest) {
  static std::mutex mutex;
  static std::map<std::filesystem::path, std::string> known;
  const std::scoped_lock lock(mutex);
  std::string& digest = known[manifest.is_function ? manifest.python : manifest.folder];
  if (digest.empty()) {
    digest = manifest.installed
                 ? package::digest_of(
                       package::check_unaltered(manifest, package::CheckDepth::full).files)
                 : package::working_digest(manifest);
  }
  return digest;
}

}  // namespace redraft
