#pragma once

#include "batching.hpp"
#include "sampling/draw.hpp"

namespace vlm {

class Model;

/// Writes a reply for each row, and emits it as soon as it ends. Rows start in order, as earlier
/// ones make room.
void sample(
    Model& model,
    std::span<Group> groups,
    const Sampling& sampling,
    const BatchSizes& sizes,
    rd::Call& call);

}  // namespace vlm
