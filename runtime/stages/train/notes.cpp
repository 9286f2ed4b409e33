#include "stages/train/notes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/fields.hpp"
#include "store/run_folder.hpp"

namespace redraft {

TrainingNotes::TrainingNotes(const Database& database, const std::string& stage) {
  const Value stored = database.fact(training_fact(stage));
  if (stored.is_null()) {
    return;
  }
  const Value& summary = stored["summary"];
  if (!summary["validation"].is_null()) {
    validation = summary["validation"].list();
    validation_failures = summary["validation_failures"].integer();
    validation_scales = summary["validation_scales"];
    best_metric = summary["best_metric"];
    stopped_early = summary["stopped_early"].boolean();
  }
  if (!summary["best_step"].is_null()) {
    best_step = summary["best_step"].integer();
  }
  for (const Value& step : stored["checkpoints"].list()) {
    checkpoints.insert(step.integer());
  }
  for (const Value& warning : elements_of(summary["warnings"])) {
    warnings.set(warning["kind"].text(), warning);
  }
  for (const auto& [name, value] : stored.record()) {
    if (name.starts_with("streak")) {
      streaks.set(name, value);
    }
  }
  before_closing_ = stored["before_closing"];
}

void TrainingNotes::begin_closing_validation() {
  before_closing_ = Record{
      {"best_step", best_step ? Value(*best_step) : Value()},
      {"failures", validation_failures},
      {"warnings", warnings}};
}

bool TrainingNotes::undo_closing_validation() {
  const Value before = std::exchange(before_closing_, {});
  if (before.is_null()) {
    return false;
  }
  validation.pop_back();
  const Value& best = before["best_step"];
  best_step = best.is_null() ? std::nullopt : std::optional(best.integer());
  validation_failures = before["failures"].integer();
  warnings = before["warnings"].record();
  return true;
}

std::set<int64_t> TrainingNotes::best_steps() const {
  std::set<int64_t> steps;
  if (best_step) {
    steps.insert(*best_step);
  }
  if (const Value& earlier = before_closing_["best_step"]; !earlier.is_null()) {
    steps.insert(earlier.integer());
  }
  return steps;
}

Record TrainingNotes::to_facts(const std::string& stage) const {
  const List steps(checkpoints.begin(), checkpoints.end());
  Record summary;
  if (!validation.empty()) {
    summary = {
        {"validation", validation},
        {"validation_failures", validation_failures},
        {"validation_scales", validation_scales},
        {"best_step", best_step ? Value(*best_step) : Value()},
        {"best_metric", best_metric},
        {"stopped_early", stopped_early}};
  }
  if (!validation.empty() || steps.size() > 1) {
    summary.set("checkpoints", steps);
  }
  List standing;
  for (const auto& [kind, warning] : warnings) {
    if (!warning.is_null()) {
      standing.emplace_back(
          Record{{"kind", kind}, {"step", warning["step"]}, {"message", warning["message"]}});
    }
  }
  if (!standing.empty()) {
    std::ranges::sort(standing, {}, [](const Value& warning) { return warning["step"].integer(); });
    summary.set("warnings", std::move(standing));
  }
  Record fact{
      {"summary", std::move(summary)}, {"checkpoints", steps}, {"before_closing", before_closing_}};
  for (const auto& [name, streak] : streaks) {
    fact.set(name, streak);
  }
  return {{training_fact(stage), fact}};
}

int64_t find_checkpoint(
    const Database& run, const StageRow& stage, const std::string& which, const Location& where) {
  TrainingNotes notes(run, stage.name);
  notes.checkpoints.insert(stage.step);
  if (which == "best" && notes.best_step) {
    return *notes.best_step;
  }
  for (const int64_t step : notes.checkpoints) {
    if (which == std::to_string(step)) {
      return step;
    }
  }
  throw UsageError(
      where,
      fmt::format(
          "the stage '{}' has no checkpoint '{}'{}; it has kept the step(s) {}",
          stage.name,
          which,
          which == "best" ? ", as no validation has given a figure for its 'validate.best'" : "",
          fmt::join(notes.checkpoints, ", ")));
}

}  // namespace redraft
