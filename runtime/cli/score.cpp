#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/console.hpp"
#include "cli/run.hpp"
#include "report/run_operand.hpp"
#include "stages/eval/eval.hpp"
#include "stages/run/scoring.hpp"

namespace redraft::cli {

namespace {

Scoring parse_scoring(const Arguments& arguments) {
  if (arguments.has("outputs") == arguments.has("run")) {
    throw UsageError({"redraft score"}, "give either --outputs DIR or --run RUN");
  }
  Scoring scoring{.folder = arguments.one("outputs"), .stages = arguments.all("stage")};
  if (const auto operand = arguments.one("run")) {
    const RunOperand run = split_run_operand(*operand);
    scoring.run = run.folder;
    scoring.run_stage = run.stage;
  }
  return scoring;
}

void tell_what_runs(const EvalStage& stage) {
  Words stored;
  Words called;
  for_each_model_node(stage.graph(), [&](const Node& /*node*/, const std::string& path) {
    (stage.stored()->replaces(path) ? stored : called).push_back(path);
  });
  console::info(
      fmt::format(
          "{}: running [{}], and not [{}]",
          stage.name(),
          fmt::join(called, ", "),
          fmt::join(stored, ", ")));
}

/// Returns how many there are. When all are missing the cause is one, and a few show it.
size_t list_missing(const EvalStage& stage) {
  const OutputScan& scan = stage.stored()->scan(stage.dataset());
  const size_t count = scan.missing.size();
  const size_t shown = count == scan.digests.size() ? std::min<size_t>(count, 5) : count;
  for (const MissingOutput& missing : std::span(scan.missing).first(shown)) {
    console::info(
        console::printable(
            fmt::format(
                "{}: item {} has no output of '{}': {}",
                stage.name(),
                missing.id,
                missing.node,
                missing.reason)));
  }
  if (count > 0) {
    console::info(
        fmt::format("{}: {} of {} items have no output", stage.name(), count, scan.digests.size()));
  }
  return count;
}

void require_outputs(Experiment& experiment, const Arguments& arguments) {
  experiment.plugins();  // Refuses an altered plugin before a source's code runs.

  size_t missing = 0;
  for (const auto& each : experiment.stages) {
    const auto& stage = dynamic_cast<const EvalStage&>(*each);
    stage.dataset().open(arguments.count("limit"), experiment.threads);
    each->check();
    tell_what_runs(stage);
    missing += list_missing(stage);
  }
  if (missing > 0 && !arguments.has("allow-missing")) {
    throw UsageError(
        {"redraft score"},
        "outputs are missing, so nothing was judged; with --allow-missing, one of the 'tested' "
        "node scores lowest and any other fails its item, and --limit N judges only the first N");
  }
}

}  // namespace

ExitStatus score(const Arguments& arguments) {
  const Scoring scoring = parse_scoring(arguments);
  const auto read_config = [&](const Catalog& catalog) {
    return scoring.around(arguments.config(), catalog);
  };
  return run_and_report(arguments, read_config, [&](Experiment& experiment) {
    require_outputs(experiment, arguments);
  });
}

}  // namespace redraft::cli
