#include "cli/commands.hpp"

#include <fmt/format.h>

#include <redraft/cxx/suggest.hpp>

#include "base/location.hpp"
#include "report/table.hpp"

namespace redraft::cli {

namespace {

/// `group` is "plugin ", or empty for the commands that stand alone.
std::string overview(const std::string& group) {
  Rows rows;
  for (const Command& command : commands()) {
    if (command.name.starts_with(group)) {
      rows.push_back({command.name.substr(group.size()), command.help});
    }
  }
  return fmt::format(
      "usage: redraft {0}COMMAND [OPTION]...\n{1}\n"
      "`redraft {0}COMMAND --help` gives its options and examples, and `redraft --version` the "
      "version.\n",
      group,
      align_columns(rows, "  "));
}

Words first_words(const std::string& group) {
  Words words;
  for (const Command& command : commands()) {
    if (command.name.starts_with(group)) {
      const std::string rest = command.name.substr(group.size());
      words.push_back(rest.substr(0, rest.find(' ')));
    }
  }
  words.erase(std::ranges::unique(words).begin(), words.end());
  return words;
}

ExitStatus dispatch_within(const std::string& group, const Words& words) {
  if (words.empty() || words.front() == "--help" || words.front() == "-h") {
    fmt::print(words.empty() ? stderr : stdout, "{}", overview(group));
    return words.empty() ? bad_usage : done;
  }
  const std::string& word = words.front();
  if (const Words known = first_words(group); std::ranges::count(known, word) == 0) {
    throw UsageError(
        {"redraft"},
        fmt::format("unknown command '{}{}'{}", group, word, rd::did_you_mean(word, known)));
  }
  const Words rest(words.begin() + 1, words.end());
  const Command* command = find_named(commands(), group + word);
  return command != nullptr ? command->function(rest) : dispatch_within(word + " ", rest);
}

ExitStatus dispatch_any(const Words& words) {
  if (!words.empty() && words.front() == "--version") {
    fmt::print("redraft " REDRAFT_VERSION "\n");
    return done;
  }
  if (!words.empty() && words.front() == "help") {
    Words asked(words.begin() + 1, words.end());
    asked.emplace_back("--help");
    return dispatch_within("", asked);
  }
  return dispatch_within("", words);
}

}  // namespace

const std::vector<Command>& commands() {
  static const std::vector<Command> all{
      {"init",
       "copy a shipped config and its files into the working folder, or list them",
       {"maze", "benchmarks/rover_ig"},
       init},
      {"run",
       "run a config's stages, or resume them",
       {"configs/maze.toml --out runs/maze",
        "configs/maze.toml --set seed=1 --set stages.bppo.steps=100 --limit 256"},
       run},
      {"sweep",
       "run a config with several settings and seeds, and compare the results",
       {"configs/maze.toml --vary 'stages.bppo.kl=[0, 0.01]' --vary 'seed=[0, 1, 2]' --out runs/kl",
        "configs/maze_ablations.toml --arm grpo --arm bppo --jobs 2"},
       sweep},
      {"check",
       "check a config, and print its graphs, stages and memory plan",
       {"configs/maze.toml", "configs/maze.toml --set memory.cpu=300MiB"},
       check},
      {"score",
       "judge a folder of outputs, or an earlier run's, without drawing again",
       {"configs/benchmarks/rover_ig.toml --outputs my_outputs",
        "configs/maze.toml --run runs/maze:after --out runs/again"},
       score},
      {"agree",
       "compare a judge with people or with another judge",
       {"runs/maze:after runs/again", "runs/maze:after ratings.csv --score solved"},
       agree},
      {"edit",
       "draw or edit one picture, until a verifier is content",
       {R"(configs/edit.toml "a larch in midwinter" --rounds 4)",
        R"(configs/edit.toml "add snow" --image larch.jpg)"},
       edit},
      {"serve",
       "answer requests for a config's graphs over HTTP",
       {"configs/maze.toml --port 8300",
        "configs/maze.toml --set models.vlm.from_run=runs/maze:bppo"},
       serve},
      {"report",
       "write a run's report.html, or compare runs",
       {"runs/maze", "runs/maze:warm runs/maze:after"},
       report},
      {"export",
       "print a run's items as JSON Lines or CSV, or write out its trained weights",
       {"runs/maze --stage after --format csv", "runs/real_thinker --to my_thinker --merged"},
       export_run},
      {"schema",
       "print a JSON Schema of configs, with which an editor completes their keys",
       {"> redraft.schema.json"},
       schema},
      {"plugin list",
       "list the components, and the plugins that offer them",
       {"--plugin-path my_plugins"},
       plugin_list},
      {"plugin show",
       "show a plugin's or a component's ports and options",
       {"prompted", "files/table"},
       plugin_show},
      {"plugin new",
       "start a plugin from a template",
       {"clarity --role judge --language rubric", "concise --role reward --language python"},
       plugin_new},
      {"plugin test",
       "check a plugin against the rules and its own examples",
       {"clarity"},
       plugin_test},
      {"plugin keygen", "make a key for signing packages", {"mine.key > mine.pub"}, plugin_keygen},
      {"plugin pack",
       "turn a plugin's folder, or a Python function, into one file",
       {"clarity --key mine.key", "reward.py:brevity"},
       plugin_pack},
      {"plugin install",
       "install from a package, a folder, a URL or a git repository",
       {"clarity-0.1.0.rdplugin --signer mine.pub"},
       plugin_install},
      {"plugin remove", "remove an installed plugin", {"clarity@0.1.0"}, plugin_remove}};
  return all;
}

ExitStatus dispatch(const Words& words) {
  // fmt prints straight into a stream's buffer, and after a flush that failed, before its start.
  // Without a buffer it calls fwrite, and throws.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  try {
    const ExitStatus status = dispatch_any(words);
    if (std::ferror(stdout) == 0) {
      return status;
    }
    throw std::system_error(errno, std::generic_category());
  } catch (const std::system_error& error) {
    if (std::ferror(stdout) == 0) {
      throw;
    }
    throw std::system_error(error.code(), "cannot write the output");
  }
}

}  // namespace redraft::cli
