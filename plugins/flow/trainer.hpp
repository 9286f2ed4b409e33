#pragma once

#include <redraft/sdk/policy.hpp>
#include <redraft/sdk/torch/training_state.hpp>

#include "network.hpp"
#include "schedule.hpp"

namespace flow {

/// Adds a batch's gradient to those held. A rollout, which was drawn by `steps`, reports each noisy
/// step. A demonstration reports one: minus its flow-matching loss, at a noise level that its seed
/// draws from the logit-normal distribution, shifted by `shift`.
void train_on(
    const Architecture& sizes,
    rd::torch::TrainingState& training,
    const Batch& batch,
    const Schedule& schedule,
    double nft_beta,
    const rd::Objective& objective);

}  // namespace flow
