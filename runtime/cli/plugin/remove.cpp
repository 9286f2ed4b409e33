#include <stdexcept>

#include "cli/plugin/commands.hpp"

namespace redraft::cli {

ExitStatus plugin_remove(const Words& /*words*/) {
  throw std::runtime_error("`plugin remove` is not implemented");
}

}  // namespace redraft::cli
