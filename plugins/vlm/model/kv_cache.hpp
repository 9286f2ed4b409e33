#pragma once

#include <ATen/core/Tensor.h>

#include <map>

#include "kernels/decoding.hpp"
#include "model/config.hpp"

namespace vlm {

using kernels::Context;
using kernels::Span;

/// A pool of slots, each with one token's keys and values for every layer, in the model's type. A
/// prompt or a reply holds consecutive slots for as long as it is needed.
class KvCache {
 public:
  KvCache(const ModelConfig& config, int64_t slots, at::Device device);

  /// The first free span of this size, if there is one.
  std::optional<Span> reserve(int64_t size);
  void release(Span span);

  /// [key heads, slots, a key and a value, head size], so that a CPU reads a head in one sweep.
  const at::Tensor& layer(size_t index) const { return layers_[index]; }

  /// `keys` and `values` have a row for each of `slots`.
  void write(
      size_t index,
      const at::Tensor& slots,
      const at::Tensor& keys,
      const at::Tensor& values) const;

  /// In every layer.
  void copy(Span from, int64_t to) const;

 private:
  at::Tensor pool_;
  std::vector<at::Tensor> layers_;
  std::map<int64_t, int64_t> free_;  // From start to end. No two touch.
};

}  // namespace vlm
