#include <stdexcept>

#include "cli/plugin/commands.hpp"

namespace redraft::cli {

ExitStatus plugin_keygen(const Words& /*words*/) {
  throw std::runtime_error("`plugin keygen` is not implemented");
}

}  // namespace redraft::cli
