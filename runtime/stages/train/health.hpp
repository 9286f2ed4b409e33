// Signs that training has gone wrong, which its reward does not show, and where its time goes.
#pragma once

#include "stages/progress.hpp"
#include "stages/train/rollouts.hpp"
#include "stages/train/validation.hpp"

namespace redraft {

/// What a step's rollouts were like.
struct Replies {
  explicit Replies(const std::vector<Group>& groups);

  int64_t items = 0;
  int64_t count = 0;  ///< Of those that can be told apart.
  std::string commonest;
  int64_t commonest_count = 0;
  int64_t longest = 0;

  /// The mean negative log-probability of the sampled steps; nothing when there are none.
  std::optional<double> entropy;
};

/// The ports of a model's output that `describe_reply` reads.
Record reply_ports(const Record& output);

/// Equal for equal replies, and fit for a message. Two with the same verdict are equal, whatever
/// their reasons. Empty for one that cannot be compared, such as a flow policy's.
std::string describe_reply(const Record& output, const Rollout& rollout);

/// Warns while the policy gives one reply to item after item. `step` counts from 1. `node` is
/// "/PATH", or empty when the stage trains no other.
void watch_for_collapse(
    const std::string& stage,
    const std::string& node,
    int64_t step,
    const Replies& replies,
    TrainingNotes& notes);

/// Warns, once, when training has got better and validation clearly worse. After a validation.
void watch_for_divergence(
    const Database& run, const StageRow& stage, const Validation& validation, TrainingNotes& notes);

/// Turns the times of a stage's nodes into those of its steps.
class StepTimes {
 public:
  explicit StepTimes(const NodeTimes& times) : times_(times), before_(totals(0)) {}

  /// The seconds since the last call, and their parts. `saving` is the stage's total.
  std::vector<MetricRow> lap(int64_t step, double saving);

 private:
  Record totals(double saving) const;

  const NodeTimes& times_;
  Stopwatch clock_;
  Record before_;
};

}  // namespace redraft
