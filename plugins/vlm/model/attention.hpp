#pragma once

#include <ATen/core/Tensor.h>

#include "model/token_tree.hpp"

namespace vlm {

/// Causal attention on a tree: the query of each of `nodes` attends to that node and its ancestors.
///
/// `queries` and the result are [nodes, heads, head size]. `keys` and `values` are
/// [rows, key-value heads, head size], with a row for each node of the tree. Differentiable; the
/// tree must live until the backward pass is over.
at::Tensor tree_attention(
    const at::Tensor& queries,
    const at::Tensor& keys,
    const at::Tensor& values,
    const TokenTree& tree,
    std::span<const Node> nodes);

}  // namespace vlm
