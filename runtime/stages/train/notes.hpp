// What a run stores about a training stage beside its rows, with each of its checkpoints.
#pragma once

#include "base/location.hpp"
#include "store/database.hpp"

namespace redraft {

struct TrainingNotes {
  /// Empty for a stage that has none.
  TrainingNotes(const Database& database, const std::string& stage);

  /// For Database::commit. Its `summary` goes into summary.json.
  Record to_facts(const std::string& stage) const;

  /// Call it before recording a validation that is made only because the stage ends there.
  void begin_closing_validation();

  /// Leaves the notes as a longer stage has them at that step. False if there was no such one.
  bool undo_closing_validation();

  /// The best checkpoint, and the one that a longer stage would have as its best so far.
  std::set<int64_t> best_steps() const;

  List validation;          ///< {step, metrics}, in order.
  Value validation_scales;  ///< Those of its metrics.
  int64_t validation_failures = 0;
  std::optional<int64_t> best_step;
  Value best_metric;
  bool stopped_early = false;
  std::set<int64_t> checkpoints;  ///< The steps whose checkpoints stay.
  Record warnings;                ///< By kind, {step, message}.
  Record streaks;                 ///< One for each trained node: see health.hpp.

 private:
  Value before_closing_;
};

/// The step of the stage's checkpoint that `which` names: "best", or a number. Throws a UsageError
/// at `where` when the run does not have it.
int64_t find_checkpoint(
    const Database& run, const StageRow& stage, const std::string& which, const Location& where);

}  // namespace redraft
