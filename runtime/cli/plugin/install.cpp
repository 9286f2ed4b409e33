#include <stdexcept>

#include "cli/plugin/commands.hpp"

namespace redraft::cli {

ExitStatus plugin_install(const Words& /*words*/) {
  throw std::runtime_error("`plugin install` is not implemented");
}

}  // namespace redraft::cli
