#include "model/attention.hpp"

#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros_like.h>

#include "kernels/attention.hpp"
#include "model/backward.hpp"
#include "model/fused.hpp"
#include "model/varlen_attention.hpp"

namespace vlm {
namespace {

kernels::Attention describe(
    const at::Tensor& queries,
    const at::Tensor& keys,
    const at::Tensor& values,
    const TokenTree& tree,
    std::span<const Node> nodes) {
  TORCH_INTERNAL_ASSERT(queries.is_contiguous() && keys.is_contiguous() && values.is_contiguous());
  return {
      .queries = queries.const_data_ptr<float>(),
      .keys = keys.const_data_ptr<float>(),
      .values = values.const_data_ptr<float>(),
      .heads = queries.size(1),
      .key_heads = keys.size(1),
      .head_size = keys.size(2),
      .parents = tree.parents(),
      .nodes = nodes};
}

struct AttentionBackward {
  std::vector<at::Tensor> operator()(const at::Tensor& incoming) const {
    const kernels::Attention attention = describe(queries, keys, values, *tree, nodes);
    const at::Tensor by_result = incoming.contiguous();
    std::vector<at::Tensor> by{
        at::empty_like(queries), at::zeros_like(keys), at::zeros_like(values)};
    const kernels::AttentionGradients gradients{
        .result = by_result.const_data_ptr<float>(),
        .queries = by[0].data_ptr<float>(),
        .keys = by[1].data_ptr<float>(),
        .values = by[2].data_ptr<float>()};

    // One thread has all the queries of a key-value head, so the sums have a fixed order.
    at::parallel_for(0, attention.key_heads, 1, [&](int64_t begin, int64_t end) {
      kernels::attend_backward(attention, gradients, begin, end);
    });
    return by;
  }

  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
  const TokenTree* tree = nullptr;
  std::vector<Node> nodes;
};

at::Tensor attend_on_tree(
    const at::Tensor& queries,
    const at::Tensor& keys,
    const at::Tensor& values,
    const TokenTree& tree,
    std::span<const Node> nodes) {
  const kernels::Attention attention = describe(queries, keys, values, tree, nodes);
  const at::Tensor result = at::empty_like(queries);
  auto* written = result.data_ptr<float>();
  const int64_t parts = at::get_num_threads();
  at::parallel_for(0, parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      kernels::attend(attention, written, part, parts);
    }
  });

  if (compute_requires_grad(queries, keys, values)) {
    const AttentionBackward backward{
        queries.detach(), keys.detach(), values.detach(), &tree, {nodes.begin(), nodes.end()}};
    set_backward(result, backward, queries, keys, values);
  }
  return result;
}

}  // namespace

TreeAttention tree_attention(
    const TokenTree& tree, std::span<const Node> nodes, at::Device device) {
  if (!device.is_cpu()) {
    return varlen::tree_attention(tree, nodes, device);
  }
  return [&tree, nodes = std::vector(nodes.begin(), nodes.end())](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    return attend_on_tree(queries, keys, like(values, keys), tree, nodes).flatten(1);
  };
}

CacheAttention cache_attention(
    std::span<const Context> contexts, const DecoderConfig& config, at::Device device) {
  if (!device.is_cpu()) {
    return varlen::cache_attention(contexts, config, device);
  }
  return std::bind_front(fused::attend_to_cache, contexts);
}

}  // namespace vlm
