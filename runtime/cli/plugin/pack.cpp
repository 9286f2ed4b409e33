#include <stdexcept>

#include "cli/plugin/commands.hpp"

namespace redraft::cli {

ExitStatus plugin_pack(const Words& /*words*/) {
  throw std::runtime_error("`plugin pack` is not implemented");
}

}  // namespace redraft::cli
