// What a plugin offers, known without loading its code.
#pragma once

#include "base/type.hpp"
#include "catalog/options.hpp"

namespace redraft {

struct Port {
  std::string name;
  Type type;
  bool optional = false;
  std::string help;

  /// Of an output's numbers: [lowest, highest], or the name of the option or input that decides.
  Value scale;

  bool is_path = false;  ///< Text given to this input names a file that the component opens.
};

/// A contract on ports.
struct Role {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

const std::vector<Role>& roles();

struct ComponentSpec {
  std::string name;
  std::string role;
  std::string help;
  std::vector<Port> inputs;  ///< The role's, then the component's own.
  std::vector<Port> outputs;
  std::optional<Type> other_inputs;
  std::vector<Option> options;
  bool prompted = false;
  bool trainable = false;
  bool uses_device = false;
  bool remote = false;             ///< It calls a service, so its replies are paid for and cached.
  bool draws = false;              ///< A chat model whose replies can hold pictures.
  bool sampling_per_item = false;  ///< It reads each item's sampling options, and not the call's.
  bool lazy_pictures = false;      ///< It takes images that are not decoded: see pictures.h.
  std::string function;            ///< What it is called in its Python file, if it is not marked.
};

/// A component with no code: another component, with new defaults for its options.
struct Rubric {
  std::string name;
  std::string help;
  Setting use;
  Setting defaults;
};

/// What `plugin install` noted about a plugin.
struct Installation {
  std::string source;
  std::string signer;  ///< A public key; empty when the package was not signed.
  bool trusted = false;
};

struct Manifest {
  std::string name;
  std::string version;
  std::string licence;
  std::string help;
  int64_t abi = 0;
  std::filesystem::path folder;
  std::filesystem::path library;  ///< Empty unless its code is native.
  std::filesystem::path python;   ///< Empty unless its code is Python.
  Location abi_where;
  Location library_where;                 ///< Of `library` or `python`.
  std::vector<std::string> environment;   ///< The variables that it needs in a child process.
  std::vector<ComponentSpec> components;  ///< Those that its own code implements.
  std::vector<Rubric> rubrics;
  std::optional<Installation> installed;
  std::filesystem::path planner;  ///< Code of the same kind: see memory.h. May be empty.
  Location planner_where;
  bool is_function = false;  ///< See function.hpp. Its folder is its user's.

  /// `library` or `python`; empty when it has only rubrics.
  const std::filesystem::path& code() const { return library.empty() ? python : library; }

  /// Every plugin is trusted, unless it was installed without --trust.
  bool trusted() const { return !installed || installed->trusted; }

  /// "plugin/component" for each component, then for each rubric.
  std::vector<std::string> uses() const;
};

Manifest parse_manifest(const Setting& root);
Manifest read_manifest(const std::filesystem::path& file);

/// Throws a UsageError when this host cannot load the plugin, as far as its files show.
void check_loadable(const Manifest& manifest);

/// SHA-256 of the files that it may read as it runs, in hexadecimal, as they were on the first call
/// for it. Throws a UsageError when an installed plugin was altered. Safe on any thread.
std::string plugin_digest(const Manifest& manifest);

}  // namespace redraft
