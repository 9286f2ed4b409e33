// The commands of `redraft`. Each takes the arguments after its name, and returns the exit status.
#pragma once

#include <string>
#include <vector>

namespace redraft::cli {

enum ExitStatus { done = 0, run_failed = 1, bad_usage = 2, done_with_failed_items = 3 };

using Words = std::vector<std::string>;

ExitStatus run(const Words& words);
ExitStatus sweep(const Words& words);
ExitStatus score(const Words& words);
ExitStatus agree(const Words& words);
ExitStatus check(const Words& words);
ExitStatus edit(const Words& words);
ExitStatus report(const Words& words);
ExitStatus export_run(const Words& words);
ExitStatus serve(const Words& words);
ExitStatus init(const Words& words);
ExitStatus schema(const Words& words);

ExitStatus plugin_list(const Words& words);
ExitStatus plugin_show(const Words& words);
ExitStatus plugin_new(const Words& words);
ExitStatus plugin_test(const Words& words);
ExitStatus plugin_keygen(const Words& words);
ExitStatus plugin_pack(const Words& words);
ExitStatus plugin_install(const Words& words);
ExitStatus plugin_remove(const Words& words);

struct Command {
  std::string name;  ///< "run", or "plugin list".
  std::string help;
  Words examples;  ///< Each is what follows the name.
  ExitStatus (*function)(const Words&);
};

const std::vector<Command>& commands();

/// Runs the command that the first words name.
ExitStatus dispatch(const Words& words);

}  // namespace redraft::cli
