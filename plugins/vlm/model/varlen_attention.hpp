// attention.hpp's two functions on a GPU, by LibTorch's kernels for sequences of varying lengths.
#pragma once

#include "model/attention.hpp"

namespace vlm::varlen {

TreeAttention tree_attention(const TokenTree& tree, std::span<const Node> nodes, at::Device device);

CacheAttention cache_attention(
    std::span<const Context> contexts, const DecoderConfig& config, at::Device device);

}  // namespace vlm::varlen
