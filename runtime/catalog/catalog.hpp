// Finds plugins, and the component that a config's table names.
#pragma once

#include "catalog/manifest.hpp"

namespace redraft {

/// A component with its options, checked but not yet loaded. Points into its catalog.
struct Choice {
  const Manifest* plugin = nullptr;  ///< Whose code runs: for a rubric, its base.
  const ComponentSpec* component = nullptr;
  Record options;
  Setting table;  ///< As the user wrote it, over a rubric's defaults.
  const Manifest* rubric_plugin = nullptr;
  const Rubric* rubric = nullptr;
  int32_t device = 0;         ///< Where it computes: see memory/devices.hpp.
  size_t budget = 0;          ///< The config's for that device; 0 if it gives none.
  bool isolated = false;      ///< It runs in a child process.
  std::string interpreter;    ///< For Python: a command, or an absolute path.
  double hang_seconds = 600;  ///< How long a child process may show no sign of progress.
  bool gives_up = true;       ///< A child that faults on all of its first items ends the run.

  /// "plugin/component", as the user knows it.
  std::string use() const;

  const std::string& help() const { return rubric != nullptr ? rubric->help : component->help; }

  /// See rd_setup::memory.
  size_t memory() const;

  /// Each plugin that it draws on: a rubric's, then the one whose code runs.
  std::vector<const Manifest*> plugins() const;

  /// The component's options, with a rubric's defaults in place of its own.
  std::vector<Option> options_with_defaults() const;

  /// The sampling options of one call: the component's own, then each of `overrides` in turn.
  Record sampling(const std::vector<Setting>& overrides, bool for_rollouts) const;

  /// Checks the options whose keys name inputs against the inputs that are bound.
  void check_named_inputs(const std::vector<std::string>& bound) const;
};

/// A plugin whose folder could not be read, or that may not be used at all.
struct Refusal {
  std::string name;  ///< From its folder's name.
  std::string version;
  std::string reason;
};

class Catalog {
 public:
  /// Looks for plugin.toml in each of `plugin_paths` and $REDRAFT_PLUGIN_PATH and in their direct
  /// subfolders, then among redraft's own plugins, then among the installed ones.
  explicit Catalog(const std::vector<std::filesystem::path>& plugin_paths);

  /// In the order of the search, and higher versions first. The first of a name wins.
  const std::vector<Manifest>& plugins() const { return plugins_; }

  const std::vector<Refusal>& refusals() const { return refusals_; }

  /// `name` is "plugin" or "plugin@version".
  const Manifest& plugin(const std::string& name, const Location& where) const;

  /// What "plugin[@version]/component" names, with no options yet.
  Choice find(const std::string& use, const Location& where) const;

  /// The same within one of `plugins()`, even one that another hides.
  Choice find(const Manifest& manifest, const std::string& use, const Location& where = {}) const;

  /// For a rubric, its base.
  const ComponentSpec& component(const std::string& use, const Location& where) const {
    return *find(use, where).component;
  }

  /// The component named by the table's `use`. Every other key must be one of its options, or one
  /// that the runtime adds for such a component.
  Choice choose(const Setting& table) const;

 private:
  void add_folder(const std::filesystem::path& folder, const Location& where);
  void add_own();
  void add_installed();
  void add(std::vector<Manifest> manifests);

  std::vector<Manifest> plugins_;
  std::vector<Refusal> refusals_;
};

}  // namespace redraft
