#include "plugins/catalog.hpp"

#include <fmt/format.h>

#include <boost/dll/runtime_symbol_info.hpp>
#include <cstdlib>
#include <redraft/cxx/suggest.hpp>

namespace redraft {

namespace {

namespace fs = std::filesystem;

std::vector<fs::path> manifests_in(const fs::path& folder) {
  std::vector<fs::path> files{folder / "plugin.toml"};
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    files.push_back(entry.path() / "plugin.toml");
  }
  std::erase_if(files, [&](const fs::path& file) { return !fs::is_regular_file(file, absent); });
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> standard_folders() {
  std::vector<fs::path> folders;
  if (const char* redraft_home = std::getenv("REDRAFT_HOME")) {
    folders.push_back(fs::path(redraft_home) / "plugins");
  } else if (const char* home = std::getenv("HOME")) {
    folders.push_back(fs::path(home) / ".redraft" / "plugins");
  }
  const fs::path program = boost::dll::program_location().string();
  folders.push_back(program.parent_path().parent_path() / "lib" / "redraft" / "plugins");
  return folders;
}

std::vector<std::string> runtime_keys(const ComponentSpec& component) {
  if (component.prompted) {
    return {"use", "backend", "sampling", "reasks", "structured"};
  }
  std::vector<std::string> keys{"use"};
  if (component.role != "source" && component.role != "advantage") {
    keys.emplace_back("cache");
  }
  if (component.role == "chat") {
    keys.emplace_back("background");
  }
  if (component.remote) {
    keys.insert(keys.end(), {"concurrency", "price", "max_cost"});
  }
  return keys;
}

}  // namespace

Record Choice::sampling(const std::vector<Setting>& overrides, bool for_rollouts) const {
  Record values;
  std::vector<std::string> keys;
  for (const Option& option : component->options) {
    if (option.sampling) {
      const bool use_rollout_default =
          for_rollouts && !option.rollout_default.is_null() && table.find(option.name) == nullptr;
      values.set(option.name, use_rollout_default ? option.rollout_default : options[option.name]);
      keys.push_back(option.name);
    }
  }
  for (const Setting& changes : overrides) {
    changes.allow_only("the sampling of " + use(), keys);
    for (const Setting& entry : changes.entries()) {
      values.set(entry.name, option_value(*find_named(component->options, entry.name), entry));
    }
  }
  return values;
}

void Choice::check_named_inputs(const std::vector<std::string>& bound) const {
  for (const Option& option : component->options) {
    if (option.names_inputs) {
      const std::string owner = fmt::format("'{}', whose keys name inputs,", option.name);
      table.table_or_empty(option.name).allow_only(owner, bound);
    }
  }
}

Catalog::Catalog(const std::vector<fs::path>& plugin_paths) {
  for (const fs::path& folder : plugin_paths) {
    const std::vector<fs::path> files = manifests_in(folder);
    if (files.empty()) {
      throw UsageError(
          {"--plugin-path " + folder.string()},
          "there is no plugin.toml in this folder or in its direct subfolders");
    }
    std::ranges::for_each(files, [this](const fs::path& file) { add(file); });
  }
  for (const fs::path& folder : standard_folders()) {
    for (const fs::path& file : manifests_in(folder)) {
      try {
        add(file);
      } catch (const UsageError& error) {
        refusals_.emplace_back(error.what());  // One broken plugin must not stop every run.
      }
    }
  }
}

void Catalog::add(const fs::path& manifest_file) {
  Manifest manifest = read_manifest(manifest_file);
  if (find_named(plugins_, manifest.name) == nullptr) {
    plugins_.push_back(std::move(manifest));
  }
}

const Manifest& Catalog::plugin(const std::string& name, const Location& where) const {
  if (const Manifest* found = find_named(plugins_, name)) {
    return *found;
  }
  std::string message = fmt::format(
      "unknown plugin '{}'{} (--plugin-path adds a folder of plugins)",
      name,
      rd::did_you_mean(name, names_of(plugins_)));
  for (const std::string& refusal : refusals_) {
    message += "\nA plugin could not be read: " + refusal;
  }
  throw UsageError(where, message);
}

const ComponentSpec& Catalog::component(const std::string& use, const Location& where) const {
  const Manifest& manifest = plugin(use.substr(0, use.find('/')), where);
  std::vector<std::string> uses;
  for (const ComponentSpec& component : manifest.components) {
    uses.push_back(manifest.name + "/" + component.name);
    if (uses.back() == use) {
      return component;
    }
  }
  throw UsageError(
      where, fmt::format("unknown component '{}'{}", use, rd::did_you_mean(use, uses)));
}

Choice Catalog::choose(const Setting& table) const {
  const Setting& use = table.at("use");
  const Manifest& manifest = plugin(use.text().substr(0, use.text().find('/')), use.where);
  const ComponentSpec& spec = component(use.text(), use.where);
  check_loadable(manifest);
  Record options = resolve_options(spec.options, table, use.text(), runtime_keys(spec));
  return {&manifest, &spec, std::move(options), table};
}

}  // namespace redraft
