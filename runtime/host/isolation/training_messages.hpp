// The structs of policy.h and shards.h as messages, for a child process or for another rank.
#pragma once

#include <redraft/policy.h>
#include <redraft/shards.h>

#include "base/value.hpp"

namespace redraft::child {

Record step_message(const rd_update& update);
rd_update update_in(const Record& message);

/// The policy's side: it sends the first, and passes the answer to the second.
Record weigh_message(int64_t handle, const rd_steps& steps);
void take_weights(const Record& answer, const rd_steps& steps);

/// The objective's side. `flags` are RD_TRAIN_*, and `weigh` fills in the weights.
Record answer_weigh_message(
    const Record& message, uint32_t flags, const std::function<void(const rd_steps&)>& weigh);

/// For {type: "reduce_scatter" | "all_gather", data: tensor}, gives {data: tensor}.
Record answer_collective(const rd_ranks& ranks, const Record& message);

}  // namespace redraft::child
