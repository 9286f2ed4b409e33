#include "catalog/catalog.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <ranges>
#include <redraft/cxx/suggest.hpp>

#include "base/paths.hpp"
#include "catalog/function.hpp"
#include "catalog/installed.hpp"
#include "catalog/package_id.hpp"
#include "catalog/rubric.hpp"
#include "catalog/runtime_keys.hpp"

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

std::string plugin_part(const std::string& use) {
  return use.substr(0, use.find('/'));
}

/// The name of the component or rubric of `manifest` that `use` names.
std::string component_part(
    const Manifest& manifest, const std::string& use, const Location& where) {
  const std::string unpinned = manifest.name + use.substr(plugin_part(use).size());
  const std::vector<std::string> uses = manifest.uses();
  if (std::ranges::find(uses, unpinned) == uses.end()) {
    throw UsageError(
        where, fmt::format("unknown component '{}'{}", use, rd::did_you_mean(unpinned, uses)));
  }
  return use.substr(use.find('/') + 1);
}

Choice choose_function(const Setting& table) {
  const Manifest& manifest = read_function(table).manifest;
  Choice choice{.plugin = &manifest, .component = &manifest.components.front(), .table = table};
  for (Setting& entry : choice.table.children) {
    if (entry.name == "use") {
      entry.scalar = manifest.name;  // Its code counts, and not where that lies.
    } else if (find_named(choice.component->inputs, entry.name) != nullptr) {
      entry.fail(
          fmt::format(
              "'{}' is an input of {}; to set it here, put that parameter after a * in the "
              "signature",
              entry.name,
              manifest.name));
    }
  }
  return choice;
}

}  // namespace

Catalog::Catalog(const std::vector<fs::path>& plugin_paths) {
  for (const fs::path& folder : plugin_paths) {
    add_folder(folder, {"--plugin-path " + folder.string()});
  }
  const char* variable = std::getenv("REDRAFT_PLUGIN_PATH");
  for (const auto part :
       std::views::split(std::string_view(variable != nullptr ? variable : ""), ':')) {
    if (const std::string folder(part.begin(), part.end()); !folder.empty()) {
      add_folder(folder, {folder + " in REDRAFT_PLUGIN_PATH"});
    }
  }
  add_own();
  add_installed();
}

void Catalog::add_folder(const fs::path& folder, const Location& where) {
  std::vector<Manifest> manifests;
  std::ranges::transform(manifests_in(folder), std::back_inserter(manifests), read_manifest);
  if (manifests.empty()) {
    throw UsageError(where, "there is no plugin.toml in this folder or in its direct subfolders");
  }
  add(std::move(manifests));
}

void Catalog::add_own() {
  for (const fs::path& file : manifests_in(own_folder() / "plugins")) {
    try {
      add({read_manifest(file)});
    } catch (const UsageError& error) {  // One broken plugin must not stop every run.
      refusals_.push_back({file.parent_path().filename(), "", error.what()});
    }
  }
}

void Catalog::add_installed() {
  std::vector<Manifest> manifests;
  for (const package::Slot& slot : package::slots()) {
    try {
      manifests.push_back(package::read_installed(slot));
    } catch (const std::runtime_error& error) {
      refusals_.push_back({slot.name, slot.version, error.what()});
    }
  }
  add(std::move(manifests));
}

void Catalog::add(std::vector<Manifest> manifests) {
  std::ranges::stable_sort(manifests, [](const Manifest& left, const Manifest& right) {
    return left.name != right.name ? left.name < right.name
                                   : package::is_newer(left.version, right.version);
  });
  for (Manifest& manifest : manifests) {
    if (std::ranges::find(plugins_, manifest.folder, &Manifest::folder) == plugins_.end()) {
      plugins_.push_back(std::move(manifest));
    }
  }
}

const Manifest& Catalog::plugin(const std::string& name, const Location& where) const {
  const package::Request wanted(name);
  const auto found = std::ranges::find_if(plugins_, [&](const Manifest& manifest) {
    return wanted.fits(manifest.name, manifest.version);
  });
  for (const Refusal& refusal : refusals_) {
    // Falling back on an older version would change results with no word said.
    const bool would_win = found == plugins_.end() ||
                           (found->installed && package::is_newer(refusal.version, found->version));
    if (would_win && wanted.fits(refusal.name, refusal.version)) {
      throw UsageError(where, fmt::format("the plugin '{}' is refused: {}", name, refusal.reason));
    }
  }
  if (found != plugins_.end()) {
    return *found;
  }
  std::vector<std::string> versions;
  for (const Manifest& manifest : plugins_) {
    if (manifest.name == wanted.name) {
      versions.push_back(manifest.version);
    }
  }
  if (!versions.empty()) {
    throw UsageError(
        where,
        fmt::format(
            "there is no '{}', only version {}; `redraft plugin install` adds another",
            name,
            fmt::join(versions, ", ")));
  }
  throw UsageError(
      where,
      fmt::format(
          "unknown plugin '{}'{} (`redraft plugin install` adds one, and --plugin-path a folder of "
          "them)",
          wanted.name,
          rd::did_you_mean(wanted.name, names_of(plugins_))));
}

Choice Catalog::find(const std::string& use, const Location& where) const {
  return find(plugin(plugin_part(use), where), use, where);
}

Choice Catalog::find(
    const Manifest& manifest, const std::string& use, const Location& where) const {
  const std::string name = component_part(manifest, use, where);
  const Rubric* rubric = find_named(manifest.rubrics, name);
  if (rubric == nullptr) {
    return {.plugin = &manifest, .component = find_named(manifest.components, name)};
  }

  const Setting& base_use = rubric->use;
  const std::string base_name = plugin_part(base_use.text());
  const Manifest& base = base_name == manifest.name ? manifest : plugin(base_name, base_use.where);
  const ComponentSpec* component =
      find_named(base.components, component_part(base, base_use.text(), base_use.where));
  if (component == nullptr) {
    base_use.fail(
        fmt::format("{} is a rubric too; name the component that it uses", base_use.text()));
  }
  Choice choice{
      .plugin = &base, .component = component, .rubric_plugin = &manifest, .rubric = rubric};
  check_rubric(choice);
  return choice;
}

Choice Catalog::choose(const Setting& table) const {
  const Setting& use = table.at("use");
  Choice choice;
  if (names_a_function(use.text())) {
    choice = choose_function(table);
  } else {
    const Manifest& manifest = plugin(plugin_part(use.text()), use.where);
    check_loadable(manifest);
    choice = find(manifest, use.text(), use.where);
    if (choice.plugin != &manifest) {
      check_loadable(*choice.plugin);
    }
    choice.table = choice.rubric != nullptr ? over_defaults(table, choice) : table;
  }
  std::vector<std::string> keys = names_of(runtime_keys(*choice.plugin, *choice.component));
  keys.emplace_back("use");
  choice.options = resolve_options(choice.component->options, choice.table, use.text(), keys);
  read_process_keys(choice);
  return choice;
}

}  // namespace redraft
