// Ports, and the roles that are contracts on them.
#pragma once

#include "values/type.hpp"

namespace redraft {

struct Port {
  std::string name;
  Type type;
  bool optional = false;
  std::string help;
};

struct Role {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

const std::vector<Role>& roles();

}  // namespace redraft
