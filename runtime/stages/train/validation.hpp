// A training stage's `validate` table: an eval stage that runs between its steps, and what follows
// from its figures.
#pragma once

#include "stages/eval/eval.hpp"
#include "stages/train/notes.hpp"
#include "stages/train/trained_nodes.hpp"

namespace redraft {

class Validation {
 public:
  Validation(const Stage& owner, const TrainedParts& trained_parts, const StageScope& scope);

  /// Named "OWNER.validate". It stands for each validation in checks and plans, and never runs.
  EvalStage& stage() const { return *stage_; }

  /// The one that runs after that step, named "OWNER@STEP".
  std::unique_ptr<EvalStage> stage_at(int64_t step) const;

  /// See InferenceStage::seed_by_key.
  void seed_by_key(int64_t repeat) { repeat_ = repeat; }

  /// For each trained node, the path of the one that calls its weights here, or empty.
  const std::vector<std::string>& trained_nodes() const { return trained_nodes_; }

  int64_t every() const { return every_; }
  bool has_best() const { return !best_.empty(); }
  bool allows_overlap() const { return allows_overlap_; }
  std::string describe() const;

  /// Adds the `summary` of the validation after `step` to the notes, and tells the user.
  void record(int64_t step, const Record& summary, TrainingNotes& notes) const;

  /// Whether the best is more than `patience` validations old.
  bool has_stalled(int64_t step, const TrainingNotes& notes) const;

  /// When the latest figure is worse than an earlier one by more than their intervals allow.
  struct Fall {
    std::string metric;
    int64_t from_step;
    double from;
    double to;
  };
  std::optional<Fall> fall(const TrainingNotes& notes) const;

 private:
  /// 1 where more is better, and otherwise -1.
  double direction(const Value& figure) const;

  /// The first of the validations that are best in `metric`, or null.
  const Value* best_in(const List& validations, const std::string& metric) const;

  StageScope scope_;
  std::string owner_;
  Setting table_;  ///< Of an eval stage.
  std::unique_ptr<EvalStage> stage_;
  std::vector<std::string> trained_nodes_;
  std::optional<int64_t> repeat_;
  int64_t every_;
  std::string best_;
  int64_t patience_;  ///< 0 for no early stop.
  bool lower_is_better_;
  bool allows_overlap_;
};

}  // namespace redraft
