#include "report/export.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "cli/arguments.hpp"
#include "stages/train/trained_weights.hpp"
#include "store/run_folder.hpp"

namespace redraft::cli {

namespace {

void export_weights(const Arguments& arguments, const Database& database) {
  if (arguments.has("format")) {
    throw UsageError({"redraft export"}, "--format is for items, and --to is for weights");
  }
  const WeightsExport wanted{
      arguments.operand(0),
      arguments.one("to").value(),
      arguments.has("merged") ? "merged" : "adapter",
      arguments.one("model"),
      arguments.one("stage"),
      arguments.one("step")};
  console::catch_interrupts();
  Engine engine(arguments.catalog());
  const StageRow stage = export_trained_weights(wanted, database, engine);
  fmt::print(
      "Wrote the weights of step {} of the{} stage '{}' to {}\n",
      stage.step,
      stage.done ? "" : " unfinished",
      stage.name,
      wanted.to.string());
}

void export_items(const Arguments& arguments, const Database& database) {
  for (const char* flag : {"merged", "model", "step"}) {
    if (arguments.has(flag)) {
      throw UsageError(
          {"redraft export"}, fmt::format("--{} is for weights, and needs --to DIR", flag));
    }
  }
  const std::vector<StageRow> rows = database.stages();
  Words stages = names_of(rows);
  if (const auto stage = arguments.one("stage")) {
    stages = {flag_choice("stage", *stage, stages)};
    if (trains(find_named(rows, *stage)->settings)) {
      console::warn(
          fmt::format("'{}' trains, and so stores no items; --to DIR writes its weights", *stage));
    }
  }
  const std::string format = arguments.one("format").value_or("jsonl");
  if (flag_choice("format", format, {"jsonl", "csv", "flat"}) == "csv") {
    export_csv(database, stages, stdout);
  } else if (format == "flat") {
    export_flat(database, stages, stdout);
  } else {
    export_json_lines(database, stages, stdout);
  }
}

}  // namespace

ExitStatus export_run(const Arguments& arguments) {
  const Database database = RunFolder::read(arguments.operand(0));
  if (arguments.has("to")) {
    export_weights(arguments, database);
  } else {
    export_items(arguments, database);
  }
  return done;
}

}  // namespace redraft::cli
