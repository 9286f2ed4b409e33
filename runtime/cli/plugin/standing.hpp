// Words about a plugin that several subcommands print.
#pragma once

#include "plugins/manifest.hpp"

namespace redraft::cli {

/// Where it came from, who signed it, and how its code runs.
std::string standing(const Manifest& manifest);

}  // namespace redraft::cli
