// Work on one row at a time, for the CPU, that takes LibTorch several operations.
#pragma once

#include <cstdint>
#include <span>

namespace vlm::kernels {

/// RMS norm of one row.
struct Norm {
  const float* row;
  std::span<const float> weights;
  float epsilon;
};

void normalise(const Norm& norm, float* result);

/// Writes the row's gradient, and adds to the weights'.
void normalise_backward(const Norm& norm, const float* by_result, float* by_row, float* by_weights);

/// RoPE on each of a token's heads, whose size is that of `cosines`. See `Rotation`.
void rotate(
    std::span<const float> heads,
    std::span<const float> cosines,
    const float* signed_sines,
    float* result);

/// In its form with tanh.
void gelu(std::span<const float> row, float* result);

/// silu(gate) x up.
void swiglu(std::span<const float> gate, const float* up, float* result);

void swiglu_backward(
    std::span<const float> gate,
    const float* up,
    const float* by_result,
    float* by_gate,
    float* by_up);

}  // namespace vlm::kernels
