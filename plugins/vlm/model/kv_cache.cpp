#include "model/kv_cache.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>

#include "model/fused.hpp"

namespace vlm {

KvCache::KvCache(const ModelConfig& config, int64_t slots, at::Device device)
    : pool_(
          at::empty(
              {config.decoder.layers,
               config.decoder.key_value_heads,
               slots,
               2,
               config.decoder.head_size},
              at::device(device).dtype(scalar_type(config.execution)))),
      layers_(pool_.unbind()),
      free_{{0, slots}} {}

std::optional<Span> KvCache::reserve(int64_t size) {
  const auto gap =
      std::ranges::find_if(free_, [=](const auto& it) { return it.second - it.first >= size; });
  if (gap == free_.end()) {
    return std::nullopt;
  }
  const auto [start, end] = *gap;
  free_.erase(gap);
  if (start + size < end) {
    free_[start + size] = end;
  }
  return Span{start, size};
}

void KvCache::release(Span span) {
  const auto after = free_.extract(span.end());
  const auto gap = free_.emplace(span.start, after ? after.mapped() : span.end()).first;
  if (gap != free_.begin() && std::prev(gap)->second == span.start) {
    std::prev(gap)->second = gap->second;
    free_.erase(gap);
  }
}

void KvCache::write(
    size_t index, const at::Tensor& slots, const at::Tensor& keys, const at::Tensor& values) const {
  if (pool_.is_cpu()) {
    return fused::write_to_cache(layers_[index], slots, keys, values);
  }
  // The largest of one number is a copy of it. LibTorch's deterministic copies sort the slots
  // first, in a dozen kernels more.
  const at::Tensor rows = at::stack({keys, values}, 2).transpose(0, 1);
  const at::Tensor places = slots.view({1, -1, 1, 1}).expand_as(rows);
  layers_[index].scatter_reduce_(1, places, rows, "amax", /*include_self=*/false);
}

void KvCache::copy(Span from, int64_t to) const {
  if (from.size > 0) {
    pool_.narrow(2, to, from.size).copy_(pool_.narrow(2, from.start, from.size));
  }
}

}  // namespace vlm
