#include "model/decoder.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/silu.h>

#include <numeric>
#include <redraft/sdk/host.hpp>

#include "model/attention.hpp"

namespace vlm {
namespace {

/// RoPE for some rows. It pairs each element of a head's first half with one of its second.
struct Rotation {
  at::Tensor cosines;
  at::Tensor signed_sines;

  static Rotation at_positions(std::span<const int64_t> positions, const DecoderConfig& config) {
    const at::Tensor exponents = at::arange(0, config.head_size, 2, at::kFloat) / config.head_size;
    const at::Tensor frequencies = at::pow(config.rope_theta, exponents).reciprocal();
    const at::Tensor angles = to_tensor(positions).to(at::kFloat).view({-1, 1, 1}) * frequencies;
    const at::Tensor cosines = angles.cos();
    const at::Tensor sines = angles.sin();
    return {at::cat({cosines, cosines}, 2), at::cat({-sines, sines}, 2)};
  }

  Rotation of_rows(const at::Tensor& rows) const {
    return {cosines.index_select(0, rows), signed_sines.index_select(0, rows)};
  }

  at::Tensor operator()(const at::Tensor& heads) const {
    const at::Tensor swapped = heads.unflatten(2, {2, -1}).flip(2).flatten(2);
    return (heads * cosines).addcmul_(swapped, signed_sines);
  }
};

/// Writes `rows` into `store` from the row `first` on, and gives the whole store.
at::Tensor remember(at::Tensor& store, int64_t first, const at::Tensor& rows) {
  const int64_t end = first + rows.size(0);
  if (!store.defined() || store.size(0) < end) {
    const at::Tensor larger = rows.new_empty({end + end / 2, rows.size(1), rows.size(2)});
    if (first > 0) {
      larger.slice(0, 0, first).copy_(store.slice(0, 0, first));
    }
    store = larger;
  }
  store.slice(0, first, end).copy_(rows);
  return store;
}

}  // namespace

Decoder::Decoder(const DecoderConfig& config, const WeightSource& source)
    : config_(config), norm_(source, config.prefix + "norm", config.width, config.norm_epsilon) {
  const std::array shape{config.vocabulary, config.width};
  embeddings_ = source.weight(config.prefix + "embed_tokens.weight", shape, {Start::embedding});
  for (int64_t i = 0; i < config.layers; ++i) {
    layers_.push_back(make_layer(source, config.prefix + "layers." + std::to_string(i)));
  }
  head_ = config.tied_embeddings
              ? embeddings_
              : source.weight("lm_head.weight", shape, {Start::uniform, config.width});
}

Decoder::Layer Decoder::make_layer(const WeightSource& source, const std::string& name) const {
  const int64_t width = config_.width;
  const int64_t query_width = config_.heads * config_.head_size;
  const int64_t key_width = config_.key_value_heads * config_.head_size;
  return {
      RmsNorm(source, name + ".input_layernorm", width, config_.norm_epsilon),
      Linear::adaptable(source, name + ".self_attn.q_proj", width, query_width),
      Linear::adaptable(source, name + ".self_attn.k_proj", width, key_width),
      Linear::adaptable(source, name + ".self_attn.v_proj", width, key_width),
      Linear::adaptable(source, name + ".self_attn.o_proj", query_width, width),
      RmsNorm(source, name + ".post_attention_layernorm", width, config_.norm_epsilon),
      Linear::adaptable(source, name + ".mlp.gate_proj", width, config_.feed_forward),
      Linear::adaptable(source, name + ".mlp.up_proj", width, config_.feed_forward),
      Linear::adaptable(source, name + ".mlp.down_proj", config_.feed_forward, width)};
}

at::Tensor Decoder::embed(std::span<const Token> tokens) const {
  return embeddings_.index_select(0, to_tensor(tokens));
}

at::Tensor Decoder::forward(
    at::Tensor embeddings,
    const TokenTree& tree,
    std::span<const Node> wanted,
    Cache* cache) const {
  at::Tensor x = std::move(embeddings);
  const Node first = tree.size() - x.size(0);
  std::vector<Node> nodes(x.size(0));
  std::iota(nodes.begin(), nodes.end(), first);
  Rotation rotate = Rotation::at_positions(tree.positions().subspan(first), config_);
  const auto in_heads = [this](const at::Tensor& rows) {
    return rows.view({rows.size(0), -1, config_.head_size});
  };
  if (cache != nullptr) {
    cache->resize(layers_.size());
  }

  for (size_t i = 0; i < layers_.size(); ++i) {
    rd::throw_if_cancelled();
    const Layer& layer = layers_[i];
    at::Tensor normed = layer.attention_norm(x);
    at::Tensor keys = rotate(in_heads(layer.key(normed)));
    at::Tensor values = in_heads(layer.value(normed));
    if (cache != nullptr) {
      keys = remember((*cache)[i].keys, first, keys);
      values = remember((*cache)[i].values, first, values);
    }
    // Of the other nodes, the last layer needs only the keys and values.
    if (i + 1 == layers_.size() && !std::ranges::equal(nodes, wanted)) {
      const at::Tensor rows = to_tensor(wanted) - first;
      x = x.index_select(0, rows);
      normed = normed.index_select(0, rows);
      rotate = rotate.of_rows(rows);
      nodes.assign(wanted.begin(), wanted.end());
    }
    const at::Tensor queries = rotate(in_heads(layer.query(normed)));
    x = x + layer.output(tree_attention(queries, keys, values, tree, nodes).flatten(1));
    normed = layer.feed_forward_norm(x);
    x = x + layer.down(at::silu(layer.gate(normed)) * layer.up(normed));
  }
  return norm_(x);
}

at::Tensor Decoder::logits(const at::Tensor& states) const {
  return at::linear(states, head_);
}

}  // namespace vlm
