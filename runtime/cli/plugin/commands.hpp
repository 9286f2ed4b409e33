// The subcommands of `redraft plugin`. Each takes the arguments after its name.
#pragma once

#include "cli/commands.hpp"

namespace redraft::cli {

ExitStatus plugin_list(const Words& words);
ExitStatus plugin_show(const Words& words);
ExitStatus plugin_new(const Words& words);
ExitStatus plugin_test(const Words& words);
ExitStatus plugin_keygen(const Words& words);
ExitStatus plugin_pack(const Words& words);
ExitStatus plugin_install(const Words& words);
ExitStatus plugin_remove(const Words& words);

}  // namespace redraft::cli
