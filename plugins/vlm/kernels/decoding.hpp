// Attention of each row's newest token over the key-value cache, for the CPU.
#pragma once

#include <cstdint>
#include <span>

namespace vlm::kernels {

/// Consecutive slots of the cache.
struct Span {
  int64_t start = 0;
  int64_t size = 0;

  int64_t end() const { return start + size; }
};

/// What one row attends to. Its newest token is the last of `reply`.
struct Context {
  Span prompt;
  Span reply;
};

/// All tensors are contiguous.
struct Decoding {
  const float* queries;  ///< [contexts, heads, head size], as is the result.
  const void* cache;     ///< [key heads, slots, a key and a value, head size]
  bool bf16_cache;       ///< Otherwise fp32.
  int64_t slots;
  int64_t heads;
  int64_t key_heads;
  int64_t head_size;
  std::span<const Context> contexts;
  float* result;
};

/// There is a task for each key head of each context. This does those from `begin` to `end`.
void attend_to_cache(const Decoding& decoding, int64_t begin, int64_t end);

}  // namespace vlm::kernels
