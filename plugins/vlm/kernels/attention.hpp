// Attention on a tree of tokens, or on a window of patches, for the CPU.
#pragma once

#include <cstdint>
#include <span>

namespace vlm::kernels {

/// The query of each of `nodes` attends to that node and its ancestors. All tensors are contiguous.
struct Attention {
  const float* queries;  ///< [nodes, heads, head size], as is the result.
  const float* keys;     ///< [parents, key heads, head size], as are the values.
  const float* values;
  int64_t heads;
  int64_t key_heads;
  int64_t head_size;                 ///< A multiple of 8.
  std::span<const int64_t> parents;  ///< Each is an earlier node, or negative.
  std::span<const int64_t> nodes;
  int64_t window = 0;  ///< In place of a tree: so many queries, each of which sees as many keys.
};

struct AttentionGradients {
  const float* result;
  float* queries;  ///< Written.
  float* keys;     ///< Added to, as are the values'.
  float* values;
};

/// Writes one of `parts` shares of the result, which take about as long as each other.
void attend(const Attention& attention, float* result, int64_t part, int64_t parts);

/// For the key heads from `begin` to `end`, and the queries that share them.
void attend_backward(
    const Attention& attention, const AttentionGradients& gradients, int64_t begin, int64_t end);

}  // namespace vlm::kernels
