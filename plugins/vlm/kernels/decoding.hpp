// Attention of each row's newest token over the key-value cache, for the CPU. All tensors are
// contiguous.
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

/// One layer's [key heads, slots, a key and a value, head size].
struct CacheLayer {
  void* numbers;
  bool is_bf16;  ///< Otherwise fp32.
  int64_t key_heads;
  int64_t slots;
  int64_t head_size;
};

/// `keys` and `values` are [slots, key heads, head size].
void write_to_cache(
    const CacheLayer& cache,
    std::span<const int64_t> slots,
    const float* keys,
    const float* values);

struct Decoding {
  const float* queries;  ///< [contexts, heads, head size], as is the result.
  CacheLayer cache;
  int64_t heads;
  std::span<const Context> contexts;
  float* result;
};

/// There is a task for each key head of each context. This does those from `begin` to `end`.
void attend_to_cache(const Decoding& decoding, int64_t begin, int64_t end);

}  // namespace vlm::kernels
