#pragma once

#include "network.hpp"
#include "schedule.hpp"

namespace flow {

/// Emits a picture for each row. Rollouts, if the call wants them, say that they are of `version`.
void sample(
    const Network& network,
    const Batch& batch,
    const Schedule& schedule,
    int64_t version,
    rd::Call& call);

}  // namespace flow
