// The keys that the runtime reads from a component's table, beside the component's own options.
#pragma once

#include "catalog/catalog.hpp"

namespace redraft {

struct RuntimeKey {
  std::string name;
  std::string type;
  std::string help;
};

/// Those that apply to this component.
std::vector<RuntimeKey> runtime_keys(const Manifest& plugin, const ComponentSpec& component);

/// Sets `device`, `isolated`, `interpreter` and `hang_seconds` from the choice's table.
void read_process_keys(Choice& choice);

/// A command, or an absolute path.
std::string interpreter_for(const Setting& table);

}  // namespace redraft
