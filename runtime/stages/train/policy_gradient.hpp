// From rollouts with advantages to a gradient in the policy.
#pragma once

#include "host/policy.hpp"
#include "stages/train/objective.hpp"
#include "stages/train/rollouts.hpp"

namespace redraft {

/// What a policy made of some requests.
struct Scores {
  Logps logps;
  std::vector<Result> results;
};

/// Under the present weights. It adds no gradient.
Scores score_steps(
    Policy& policy,
    std::span<const Request> requests,
    const Record& sampling,
    uint32_t flags = 0,
    uint32_t call_flags = 0);

/// The rollouts of some scored episodes, as a policy takes them. Those with one input are adjacent,
/// and an episode's later turns follow each other, so that a policy can share what they share.
struct Rollouts {
  Rollouts(std::span<Group> groups, const std::function<bool(const Episode&)>& is_wanted);

  /// Ends the run with `what` unless each sampled step has been scored.
  void require_all(
      const Scores& scores, const std::string& what, const ClippedObjective& objective = {}) const;

  std::vector<Request> requests;
  std::vector<std::pair<Episode*, size_t>> places;  ///< Each one's episode, and its index there.
  size_t elsewhere = 0;                             ///< Those that other ranks hold.
};

/// One node's part in one update.
class Minibatch {
 public:
  /// `sampling` is what the groups were drawn under.
  Minibatch(const ClippedObjective& objective, Record sampling, std::span<Group> groups);

  /// What its gradient and its loss are to be divided by.
  double divisor() const { return divisor_; }

  /// False when its gradient would be zero.
  bool has_gradient() const { return rollouts_.requests.size() + rollouts_.elsewhere > 0; }

  /// Notes the present log-probabilities as those before the update, if the objective needs them.
  /// Without this call, those of the first `accumulate` are.
  void score(Policy& policy);

  /// Adds the objective's gradient, times `scale`, to what the policy holds.
  LossTerms accumulate(Policy& policy, double scale);

 private:
  const ClippedObjective& objective_;
  Record sampling_;
  Rollouts rollouts_;
  double divisor_ = 0;
  Logps before_;
};

}  // namespace redraft
