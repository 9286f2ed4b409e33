// The decoder's attention. Queries are [rows, heads, head size], and results [rows, all heads].
// The CPU uses our kernels, in fp32, and a GPU uses LibTorch's, in the type of the values.
#pragma once

#include <functional>

#include "model/kv_cache.hpp"
#include "model/token_tree.hpp"

namespace vlm {

/// From queries, keys and values. The last two are [nodes of the tree, key heads, head size].
using TreeAttention =
    std::function<at::Tensor(const at::Tensor&, const at::Tensor&, const at::Tensor&)>;

/// From queries and one layer of the cache.
using CacheAttention = std::function<at::Tensor(const at::Tensor&, const at::Tensor&)>;

/// The query of each of `nodes` attends to that node and its ancestors. Differentiable; the tree
/// must live until the backward pass is over.
TreeAttention tree_attention(const TokenTree& tree, std::span<const Node> nodes, at::Device device);

/// Each row's query attends to its context. Rows with the same prompt should be adjacent, and
/// `contexts` must outlive the result.
CacheAttention cache_attention(
    std::span<const Context> contexts, const DecoderConfig& config, at::Device device);

}  // namespace vlm
