// From rollouts with advantages to a gradient in the policy.
#pragma once

#include "host/policy.hpp"
#include "stages/train/objective.hpp"
#include "stages/train/rollouts.hpp"

namespace redraft {

struct Gradient {
  LossTerms terms;     ///< Has no steps when there was nothing to learn.
  double divisor = 0;  ///< What the gradient and the loss are yet to be divided by.
};

/// For each rollout that is trained on, the log-probabilities that the trainer gave its steps.
using OwnLogps = std::vector<std::vector<double>>;

/// Under the present weights. It adds no gradient.
OwnLogps score_rollouts(
    Policy& policy,
    const ClippedObjective& objective,
    const Record& sampling,
    std::span<const Group> groups);

/// Adds the objective's gradient on `groups` to what the policy holds. `sampling` is what they were
/// drawn under. If the objective needs `before` and that is empty, it gets the present ones.
Gradient accumulate_gradient(
    Policy& policy,
    const ClippedObjective& objective,
    const Record& sampling,
    std::span<const Group> groups,
    OwnLogps& before);

}  // namespace redraft
