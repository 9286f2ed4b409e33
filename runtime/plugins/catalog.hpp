// Finds plugins, and the component that a config's table names.
#pragma once

#include "plugins/manifest.hpp"

namespace redraft {

/// A component with its options, checked but not yet loaded. Points into its catalog.
struct Choice {
  const Manifest* plugin = nullptr;
  const ComponentSpec* component = nullptr;
  Record options;
  Setting table;  ///< As the user wrote it.

  /// "plugin/component".
  std::string use() const { return plugin->name + "/" + component->name; }

  /// The sampling options of one call: the component's own, then each of `overrides` in turn.
  Record sampling(const std::vector<Setting>& overrides, bool for_rollouts) const;

  /// Checks the options whose keys name inputs against the inputs that are bound.
  void check_named_inputs(const std::vector<std::string>& bound) const;
};

class Catalog {
 public:
  /// Looks for plugin.toml in each folder and in its direct subfolders: first in `plugin_paths`,
  /// then among the installed plugins, then among redraft's own. The first of a name wins.
  explicit Catalog(const std::vector<std::filesystem::path>& plugin_paths);

  const std::vector<Manifest>& plugins() const { return plugins_; }

  /// Why each installed plugin that is not listed could not be read.
  const std::vector<std::string>& refusals() const { return refusals_; }

  const Manifest& plugin(const std::string& name, const Location& where) const;

  /// `use` is "plugin/component".
  const ComponentSpec& component(const std::string& use, const Location& where) const;

  /// The component named by the table's `use`. Every other key must be one of its options, or one
  /// that the runtime adds for such a component.
  Choice choose(const Setting& table) const;

 private:
  void add(const std::filesystem::path& manifest_file);

  std::vector<Manifest> plugins_;
  std::vector<std::string> refusals_;
};

}  // namespace redraft
