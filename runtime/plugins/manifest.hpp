// What a plugin offers, known without loading its code.
#pragma once

#include "plugins/options.hpp"
#include "plugins/ports.hpp"

namespace redraft {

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
  bool remote = false;  ///< It calls a service, so its replies are paid for and cached.
  bool draws = false;   ///< A chat model whose replies can hold pictures.
};

struct Manifest {
  std::string name;
  std::string version;
  std::string licence;
  std::string help;
  int64_t abi = 0;
  std::filesystem::path folder;
  std::filesystem::path library;
  Location abi_where;
  Location library_where;
  std::vector<ComponentSpec> components;
};

Manifest read_manifest(const std::filesystem::path& file);

/// Throws a UsageError when this host cannot load the plugin, as far as the manifest shows.
void check_loadable(const Manifest& manifest);

}  // namespace redraft
