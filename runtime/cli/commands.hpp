// The commands of `redraft`. commands.cpp has the operands, flags and help of each.
#pragma once

#include <string>
#include <vector>

namespace redraft::cli {

enum ExitStatus { done = 0, run_failed = 1, bad_usage = 2, done_with_failed_items = 3 };

using Words = std::vector<std::string>;

class Arguments;

ExitStatus run(const Arguments& arguments);
ExitStatus sweep(const Arguments& arguments);
ExitStatus score(const Arguments& arguments);
ExitStatus agree(const Arguments& arguments);
ExitStatus check(const Arguments& arguments);
ExitStatus edit(const Arguments& arguments);
ExitStatus report(const Arguments& arguments);
ExitStatus export_run(const Arguments& arguments);
ExitStatus serve(const Arguments& arguments);
ExitStatus init(const Arguments& arguments);
ExitStatus schema(const Arguments& arguments);

ExitStatus plugin_list(const Arguments& arguments);
ExitStatus plugin_show(const Arguments& arguments);
ExitStatus plugin_new(const Arguments& arguments);
ExitStatus plugin_test(const Arguments& arguments);
ExitStatus plugin_keygen(const Arguments& arguments);
ExitStatus plugin_pack(const Arguments& arguments);
ExitStatus plugin_install(const Arguments& arguments);
ExitStatus plugin_remove(const Arguments& arguments);

struct Flag {
  const char* name;
  const char* value;  ///< What it takes, for the help; null for a switch.
  const char* help;
  bool repeats = false;
};

struct Command {
  std::string name;  ///< "run", or "plugin list".
  std::string help;
  Words operands;  ///< Such as {"CONFIG"}. The last may be optional, as "[B]", or repeat, as
                   ///< "RUN...".
  std::vector<Flag> flags;
  Words examples;  ///< Each is what follows the name.
  ExitStatus (*function)(const Arguments&);
};

/// Runs the command that the first words name.
ExitStatus dispatch(const Words& words);

}  // namespace redraft::cli
