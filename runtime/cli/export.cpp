#include "report/export.hpp"

#include <fmt/format.h>

#include "cli/arguments.hpp"
#include "stages/trained_weights.hpp"
#include "store/run_folder.hpp"

namespace redraft::cli {

namespace {

void export_weights(const Arguments& arguments, const Database& database) {
  const WeightsExport wanted{
      arguments.operand(0),
      arguments.one("to").value(),
      arguments.has("merged") ? "merged" : "adapter",
      arguments.one("model"),
      arguments.one("stage")};
  const StageRow stage = export_trained_weights(wanted, database, arguments.catalog());
  fmt::print(
      "Wrote the weights of step {} of the{} stage '{}' to {}\n",
      stage.step,
      stage.done ? "" : " unfinished",
      stage.name,
      wanted.to.string());
}

}  // namespace

ExitStatus export_run(const Words& words) {
  const auto arguments = Arguments::parse(
      words,
      "export",
      {"RUN"},
      {{"to", "DIR", "write the trained adapter into this new folder, in place of printing items"},
       {"merged", nullptr, "with --to: write the whole model, with any adapter folded in"},
       {"model", "NAME", "with --to: which model (default: the only one that was trained)"},
       {"stage", "NAME", "with --to: as of the end of this stage (default: the last)"},
       plugin_path_flag});
  if (!arguments) {
    return done;
  }
  const std::filesystem::path folder = arguments->operand(0);
  if (!std::filesystem::exists(folder / RunFolder::database_name)) {
    throw UsageError({folder}, "this is not a run's folder: it has no run.sqlite");
  }
  const Database database(folder / RunFolder::database_name, false);
  if (arguments->has("to")) {
    export_weights(*arguments, database);
    return done;
  }
  for (const char* flag : {"merged", "model", "stage"}) {
    if (arguments->has(flag)) {
      throw UsageError(
          {"redraft export"}, fmt::format("--{} is for weights, and needs --to DIR", flag));
    }
  }
  export_items(database, stdout);
  return done;
}

}  // namespace redraft::cli
