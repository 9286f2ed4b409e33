#include "cli/plugin/commands.hpp"

#include <fmt/format.h>

#include <redraft/cxx/suggest.hpp>

#include "config/location.hpp"
#include "report/table.hpp"

namespace redraft::cli {

namespace {

struct Subcommand {
  std::string name;
  std::string help;
  ExitStatus (*function)(const Words&);
};

}  // namespace

ExitStatus plugin(const Words& words) {
  const std::vector<Subcommand> subcommands{
      {"list", "list the components, and the plugins that offer them", plugin_list},
      {"show", "show a plugin's or a component's ports and options", plugin_show},
      {"new", "start a plugin from a template", plugin_new},
      {"test", "check a plugin against the rules and its own examples", plugin_test},
      {"keygen", "make a key for signing packages", plugin_keygen},
      {"pack", "turn a plugin's folder into one file", plugin_pack},
      {"install", "install from a package, a folder, a URL or a git repository", plugin_install},
      {"remove", "remove an installed plugin", plugin_remove}};

  const std::string name = words.empty() ? "" : words.front();
  if (const Subcommand* subcommand = find_named(subcommands, name)) {
    return subcommand->function({words.begin() + 1, words.end()});
  }
  if (!words.empty() && name != "--help" && name != "-h") {
    const std::string hint = rd::did_you_mean(name, names_of(subcommands));
    throw UsageError({"redraft plugin"}, fmt::format("unknown command '{}'{}", name, hint));
  }
  Rows rows(subcommands.size());
  std::ranges::transform(subcommands, rows.begin(), [](const Subcommand& subcommand) {
    return Words{subcommand.name, subcommand.help};
  });
  fmt::print(
      words.empty() ? stderr : stdout,
      "usage: redraft plugin COMMAND [--help]\n{}",
      align_columns(rows, "  "));
  return words.empty() ? bad_usage : done;
}

}  // namespace redraft::cli
