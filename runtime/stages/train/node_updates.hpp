// One node's updates in a step, and what they came to.
#pragma once

#include "stages/train/learner.hpp"
#include "stages/train/policy_gradient.hpp"

namespace redraft {

class NodeUpdates {
 public:
  /// Splits the groups into `updates` minibatches. The weights must not have changed in this step.
  NodeUpdates(const Learner& learner, Policy& policy, std::span<Group> groups, int64_t updates);

  const ClippedObjective& objective() const { return learner_.objective(); }
  double divisor(int64_t part) const { return minibatches_[part].divisor(); }
  bool has_gradient(int64_t part) const { return minibatches_[part].has_gradient(); }

  /// Adds that minibatch's gradient, for an update that divides by `shared_divisor`.
  void accumulate(int64_t part, double shared_divisor);

  /// After each update of the weights.
  void note_update(double gradient_norm);

  /// Every rank calls it at once.
  void report(TrainingStep& step) const;

 private:
  const Learner& learner_;
  Policy& policy_;
  std::vector<Minibatch> minibatches_;
  LossTerms total_;
  double divisor_ = 0;
  std::optional<double> first_gap_;  ///< Before any update, when it should be about 0.
  std::optional<double> largest_norm_;
};

}  // namespace redraft
