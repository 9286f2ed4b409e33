#include "stages/run/continuing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/console.hpp"
#include "base/json.hpp"
#include "stages/run/run_path.hpp"

namespace redraft {

namespace {

/// Null unless the stage trains, and for more steps than it was begun with.
const TrainingStage* if_longer(const Stage& stage, const StageRow& begun) {
  const auto* training = dynamic_cast<const TrainingStage*>(&stage);
  return training != nullptr && stage.name() == begun.name &&
                 training->is_longer_than(begun.settings)
             ? training
             : nullptr;
}

}  // namespace

std::optional<size_t> stage_to_continue(const Experiment& experiment, const Database& run) {
  const std::vector<StageRow> begun = run.stages();
  for (size_t i = 0; i < std::min(begun.size(), experiment.stages.size()); ++i) {
    if (if_longer(*experiment.stages[i], begun[i]) != nullptr &&
        !TrainingNotes(run, begun[i].name).stopped_early) {
      return i;
    }
  }
  return std::nullopt;
}

void refuse_other_schedules(
    const Experiment& experiment, const Database& database, const std::filesystem::path& run) {
  std::vector<StageRow> begun = database.stages();
  if (const std::optional<size_t> continued = stage_to_continue(experiment, database)) {
    begun.resize(*continued + 1);
  }
  for (size_t i = 0; i < begun.size(); ++i) {
    const StageRow& row = begun[i];
    const TrainingStage* stage = if_longer(*experiment.stages[i], row);
    if (stage != nullptr && TrainingNotes(database, row.name).stopped_early) {
      console::warn(fmt::format("{} has stopped early, so it takes no more steps", row.name));
    }
    const auto step = stage != nullptr ? stage->first_step_at_another_rate(row) : std::nullopt;
    if (!step) {
      continue;
    }
    const std::string source = fmt::format(
        "{}:{}{}",
        std::filesystem::canonical(run).string(),
        row.name,
        row.done ? "" : fmt::format(":{}", row.step));
    throw UsageError(
        {run},
        fmt::format(
            "stages.{0}.steps was {1}, and is now {2}. The stage cannot go on in this folder, "
            "since its learning rate decays, and would have been another from step {3} on. To "
            "branch from its weights with a new schedule, use another --out, skip the stages "
            "before it, give it the {4} further steps, and add this line to [models.{5}]:\n  "
            "from_run = {6}",
            row.name,
            stage->steps_under(row.settings),
            stage->steps(),
            *step + 1,
            stage->steps() - row.step,
            fmt::join(
                stage->trained_models() | std::views::transform(&ModelSpec::name),
                "] and [models."),
            to_json(source)));
  }
}

void continue_stage(const Experiment& experiment, size_t index, RunFolder& folder) {
  const std::vector<StageRow> begun = folder.database().stages();
  StageRow row = begun[index];
  std::string message = fmt::format("{}: going on from step {}", row.name, row.step);
  if (row.done) {
    const std::filesystem::path copy =
        fresh_path(folder.path() / "earlier" / fmt::format("{}-{}", row.name, row.step));
    folder.copy_to(copy);
    message += fmt::format(
        "{}. The run as it was is kept in {}",
        index + 1 < begun.size() ? ", so the stages after it will run again" : "",
        copy.string());
  }
  folder.drop_stages(index + 1);
  row.settings = experiment.stages[index]->table().value();
  row.done = false;
  TrainingNotes notes(folder.database(), row.name);
  if (notes.undo_closing_validation()) {
    RunFolder(folder.validation(row.name)).drop_stages(notes.validation.size());
  }
  folder.commit(row, {}, {}, {}, notes.to_facts(row.name));
  console::info(message);
}

}  // namespace redraft
