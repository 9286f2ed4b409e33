#pragma once

#include "batching.hpp"
#include "sampling/draw.hpp"

namespace vlm {

class Model;

/// Writes a reply for each row of the batch, and emits it as soon as it ends.
void sample(Model& model, const Batch& batch, const Sampling& sampling, rd::Call& call);

}  // namespace vlm
