#include "cli/commands.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <redraft/cxx/suggest.hpp>

#include "cli/arguments.hpp"
#include "report/table.hpp"

namespace redraft::cli {

namespace {

constexpr Flag set_flag{
    "set", "KEY=VALUE", "change one key of the config: seed=1, stages.NAME.steps=10", true};
constexpr Flag plugin_path_flag{"plugin-path", "DIR", "also look for plugins in this folder", true};
constexpr Flag out_flag{
    "out", "DIR", "the run's folder, which is resumed if it exists (default: one under runs/)"};
constexpr Flag limit_flag{"limit", "N", "use only the first N items of each data set"};
constexpr Flag fresh_flag{"fresh", nullptr, "start again in a new folder, and delete nothing"};
constexpr Flag retry_failed_flag{
    "retry-failed", nullptr, "on resuming, run the failed items of eval and generate stages again"};

const std::vector<Command>& commands() {
  static const std::string role_help = fmt::format("one of {}", fmt::join(names_of(roles()), ", "));
  static const std::vector<Command> all{
      {"init",
       "copy a shipped config and its files into the working folder, or list them",
       {"[NAME]"},
       {},
       {"maze", "benchmarks/rover_ig"},
       init},
      {"run",
       "run a config's stages, or resume them",
       {"CONFIG"},
       {out_flag, fresh_flag, set_flag, plugin_path_flag, limit_flag, retry_failed_flag},
       {"configs/maze.toml --out runs/maze",
        "configs/maze.toml --set seed=1 --set stages.bppo.steps=100 --limit 256"},
       run},
      {"sweep",
       "run a config with several settings and seeds, and compare the results",
       {"CONFIG"},
       {{"vary", "'KEY=[...]'", "run with each of these values, in every combination", true},
        {"arm", "NAME", "run only this one of the config's [sweep.arms]", true},
        {"out",
         "DIR",
         "the sweep's folder, which is resumed if it exists (default: runs/CONFIG-sweep)"},
        {"devices", "LIST", "run side by side on these devices: cuda:0,cuda:1"},
        {"jobs", "N", "run this many at once, on each of --devices (default: 1)"},
        fresh_flag,
        set_flag,
        plugin_path_flag,
        limit_flag,
        retry_failed_flag},
       {"configs/maze.toml --vary 'stages.bppo.kl=[0, 0.01]' --vary 'seed=[0, 1, 2]' --out runs/kl",
        "configs/maze_ablations.toml --arm grpo --arm bppo --jobs 2"},
       sweep},
      {"check",
       "check a config, and print its graphs, stages and memory plan",
       {"CONFIG"},
       {set_flag,
        plugin_path_flag,
        {"no-data", nullptr, "neither download nor read the data"},
        {"ranks", "N", "plan the memory of one of so many ranks under mpirun"}},
       {"configs/maze.toml", "configs/maze.toml --set memory.cpu=300MiB"},
       check},
      {"score",
       "judge a folder of outputs, or an earlier run's, without drawing again",
       {"CONFIG"},
       {{"outputs", "DIR", "judge the files here, as the stages' 'outputs' name them"},
        {"run", "RUN[:STAGE]", "judge the outputs of this earlier run"},
        {"stage", "NAME", "only this stage of the config (default: all that have outputs)", true},
        {"allow-missing",
         nullptr,
         "go on: a missing output fails its item, or scores lowest if tested"},
        out_flag,
        fresh_flag,
        set_flag,
        plugin_path_flag,
        limit_flag,
        retry_failed_flag},
       {"configs/benchmarks/rover_ig.toml --outputs my_outputs",
        "configs/maze.toml --run runs/maze:after --out runs/again"},
       score},
      {"agree",
       "compare a judge with people or with another judge",
       {"RUN[:STAGE]|TABLE", "[RUN[:STAGE]|TABLE]"},
       {{"score",
         "NAME",
         "a metric, a NODE.PORT, or the columns a,b; once, or for each side",
         true},
        {"id", "NAME", "the column or field that names items (default: id); likewise", true},
        {"threshold", "X", "count a score of X or more as 1, and any other as 0; likewise", true},
        {"by", "FIELD", "also give the figures for each value of this field or column", true},
        {"set", "KEY=VALUE", "an option of files/table, for reading the tables", true},
        {"json", nullptr, "print the figures as JSON, in place of the table"}},
       {"runs/maze:after runs/again", "runs/maze:after ratings.csv --score solved"},
       agree},
      {"edit",
       "draw or edit one picture, until a verifier is content",
       {"CONFIG", "PROMPT"},
       {{"image", "FILE", "a picture to start from; with none, the first round draws afresh", true},
        {"rounds", "N", "stop after this many pictures (default: 10)"},
        {"editor", "NAME", "which of the config's models draws (default: its only editor)"},
        {"verifier", "NAME", "which of them checks (default: its only verifier)"},
        {"out",
         "DIR",
         "the run's folder, which is resumed if it exists (default: one under runs/)"},
        fresh_flag,
        set_flag,
        plugin_path_flag,
        {"retry-failed", nullptr, "on resuming, go on from a round that failed"}},
       {R"(configs/edit.toml "a larch in midwinter" --rounds 4)",
        R"(configs/edit.toml "add snow" --image larch.jpg)"},
       edit},
      {"serve",
       "answer requests for a config's graphs over HTTP",
       {"CONFIG"},
       {{"port", "N", "listen on this port; 0 is any that is free (default: 8300)"},
        {"host", "ADDRESS", "listen here (default: 127.0.0.1); any other needs REDRAFT_TOKEN"},
        {"graph", "NAME", "serve this graph, and load only its models (default: all)", true},
        {"until-eof", nullptr, "also stop when the pipe on stdin is closed"},
        set_flag,
        plugin_path_flag},
       {"configs/maze.toml --port 8300",
        "configs/maze.toml --set models.vlm.from_run=runs/maze:bppo"},
       serve},
      {"report",
       "write a run's report.html, or compare runs",
       {"RUN..."},
       {{"out", "FILE", "the page that compares runs, or RUN:STAGE (default: comparison.html)"},
        {"json", nullptr, "print the figures as JSON, in place of the table"}},
       {"runs/maze", "runs/maze:warm runs/maze:after"},
       report},
      {"export",
       "print a run's items as JSON Lines or CSV, or write out its trained weights",
       {"RUN"},
       {{"format",
         "FORMAT",
         "print the items as jsonl (the default), csv, or flat: jsonl with csv's columns"},
        {"to", "DIR", "write the trained adapter into this new folder, in place of printing items"},
        {"merged", nullptr, "with --to: write the whole model, with any adapter folded in"},
        {"model", "NAME", "with --to: which model (default: the only one that was trained)"},
        {"stage", "NAME", "only this stage's items; with --to, the weights as of its end"},
        {"step", "STEP", "with --to: best, or the step of a kept checkpoint (default: the latest)"},
        plugin_path_flag},
       {"runs/maze --stage after --format csv", "runs/real_thinker --to my_thinker --merged"},
       export_run},
      {"schema",
       "print a JSON Schema of configs, with which an editor completes their keys",
       {},
       {plugin_path_flag},
       {"> redraft.schema.json"},
       schema},
      {"plugin list",
       "list the components, and the plugins that offer them",
       {},
       {plugin_path_flag},
       {"--plugin-path my_plugins"},
       plugin_list},
      {"plugin show",
       "show a plugin's or a component's ports and options",
       {"PLUGIN[@VERSION][/COMPONENT]"},
       {plugin_path_flag},
       {"prompted", "files/table"},
       plugin_show},
      {"plugin new",
       "start a plugin from a template",
       {"DIR"},
       {{"role", "ROLE", role_help.c_str()},
        {"language", "LANGUAGE", "c, cpp, python, or rubric for a prompt with no code"},
        {"name", "NAME", "the plugin's name; by default the folder's"}},
       {"clarity --role judge --language rubric", "concise --role reward --language python"},
       plugin_new},
      {"plugin test",
       "check a plugin against the rules and its own examples",
       {"DIR"},
       {{"timeout", "SECONDS", "the time limit of each check; by default 60"},
        {"remote", nullptr, "also run the examples of components that call a service"}},
       {"clarity"},
       plugin_test},
      {"plugin keygen",
       "make a key for signing packages",
       {"FILE"},
       {},
       {"mine.key > mine.pub"},
       plugin_keygen},
      {"plugin pack",
       "turn a plugin's folder, or a Python function, into one file",
       {"DIR|FILE.py:NAME"},
       {{"out",
         "FILE",
         "where to write it, or into which folder; default NAME-VERSION[-PLATFORM].rdplugin"},
        {"key", "FILE", "sign it with this secret key, from `redraft plugin keygen`"},
        plugin_path_flag},
       {"clarity --key mine.key", "reward.py:brevity"},
       plugin_pack},
      {"plugin install",
       "install from a package, a folder, a URL or a git repository",
       {"FILE|DIR|URL|git+URL"},
       {{"trust", nullptr, "let its code run inside redraft's own process"},
        {"signer", "KEY", "require a signature by this public key, or by the one in this file"},
        {"digest", "HEX", "require exactly the files that have this digest"},
        {"ref", "REF", "the branch, tag or commit of a git repository"},
        {"subdir", "DIR", "the plugin's folder within the repository"},
        {"replace", nullptr, "accept other files under an installed version, or another signer"},
        plugin_path_flag},
       {"clarity-0.1.0.rdplugin --signer mine.pub"},
       plugin_install},
      {"plugin remove",
       "remove an installed plugin",
       {"PLUGIN[@VERSION]"},
       {},
       {"clarity@0.1.0"},
       plugin_remove}};
  return all;
}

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
  if (command == nullptr) {
    return dispatch_within(word + " ", rest);
  }
  const std::optional<Arguments> arguments = Arguments::parse(rest, *command);
  return arguments ? command->function(*arguments) : done;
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
