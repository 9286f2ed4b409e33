#include "model/tower.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/bucketize.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <redraft/sdk/host.hpp>

namespace vlm {
namespace {

constexpr int64_t channels = 3;

std::string in_tower(const std::string& name) {
  return "model.vision_model." + name;
}

}  // namespace

Tower::Tower(const TowerConfig& config, int64_t decoder_width, const WeightSource& source)
    : config_(config),
      norm_(source, in_tower("post_layernorm"), config.width, config.norm_epsilon) {
  const int64_t patch = config.patch_size;
  const Start patch_start{Start::uniform, channels * patch * patch};
  patch_weight_ = source.weight(
      in_tower("embeddings.patch_embedding.weight"),
      {config.width, channels, patch, patch},
      patch_start);
  patch_bias_ =
      source.weight(in_tower("embeddings.patch_embedding.bias"), {config.width}, patch_start);

  const int64_t side = config.image_size / patch;
  positions_ = source.weight(
      in_tower("embeddings.position_embedding.weight"),
      {side * side, config.width},
      {Start::embedding});
  for (int64_t i = 0; i < config.layers; ++i) {
    layers_.push_back(make_layer(source, in_tower("encoder.layers." + std::to_string(i))));
  }
  const int64_t block_width = config.width * config.scale_factor * config.scale_factor;
  projection_ = source.weight(
      "model.connector.modality_projection.proj.weight",
      {decoder_width, block_width},
      {Start::uniform, block_width});
}

Tower::Layer Tower::make_layer(const WeightSource& source, const std::string& name) const {
  const int64_t width = config_.width;
  return {
      LayerNorm(source, name + ".layer_norm1", width, config_.norm_epsilon),
      Linear::biased(source, name + ".self_attn.q_proj", width, width),
      Linear::biased(source, name + ".self_attn.k_proj", width, width),
      Linear::biased(source, name + ".self_attn.v_proj", width, width),
      Linear::biased(source, name + ".self_attn.out_proj", width, width),
      LayerNorm(source, name + ".layer_norm2", width, config_.norm_epsilon),
      Linear::biased(source, name + ".mlp.fc1", width, config_.feed_forward),
      Linear::biased(source, name + ".mlp.fc2", config_.feed_forward, width)};
}

at::Tensor Tower::forward(const at::Tensor& tiles) const {
  const int64_t side = tiles.size(2) / config_.patch_size;
  at::Tensor x = embed(tiles, side);
  for (const Layer& layer : layers_) {
    rd::throw_if_cancelled();
    x = x + attend(layer, layer.attention_norm(x), side * side);
    x = x + layer.down(at::gelu(layer.up(layer.feed_forward_norm(x)), "tanh"));
  }
  return connect(norm_(x), side);
}

// Patches do not overlap, so the convolution is a linear layer on each one's pixels.
at::Tensor Tower::embed(const at::Tensor& tiles, int64_t side) const {
  const int64_t patch = config_.patch_size;
  const at::Tensor patches = tiles.unfold(2, patch, patch)
                                 .unfold(3, patch, patch)
                                 .permute({0, 2, 3, 1, 4, 5})
                                 .reshape({tiles.size(0), side * side, -1});
  const at::Tensor x = at::linear(patches, patch_weight_.flatten(1), patch_bias_);
  return (x + positions_.index_select(0, position_ids(side))).flatten(0, 1);
}

// A tile of any size is stretched over the whole position table.
at::Tensor Tower::position_ids(int64_t side) const {
  const int64_t table_side = config_.image_size / config_.patch_size;
  at::Tensor along = (at::arange(side, at::kLong) * table_side).floor_divide(side);
  if (config_.rounded_positions) {
    const double bucket = 1.0 / static_cast<double>(table_side);
    const at::Tensor boundaries = at::arange(bucket, 1.0, bucket, at::kFloat);
    const at::Tensor fractions = at::arange(side, at::kFloat) * (1 / static_cast<float>(side));
    along = at::bucketize(fractions, boundaries, /*out_int32=*/false, /*right=*/true);
  }
  return (along.unsqueeze(1) * table_side + along).flatten();
}

at::Tensor Tower::attend(const Layer& layer, const at::Tensor& x, int64_t patches) const {
  const auto in_heads = [&](const at::Tensor& rows) {
    return rows.view({-1, patches, config_.heads, config_.width / config_.heads}).transpose(1, 2);
  };
  const at::Tensor mixed = at::scaled_dot_product_attention(
      in_heads(layer.query(x)), in_heads(layer.key(x)), in_heads(layer.value(x)));
  return layer.output(mixed.transpose(1, 2).reshape_as(x));
}

// Each square block of patches is joined in the order (y, x, channel).
at::Tensor Tower::connect(const at::Tensor& x, int64_t side) const {
  const int64_t scale = config_.scale_factor;
  const at::Tensor blocks = x.view({-1, scale, side / scale, scale, config_.width}).transpose(1, 2);
  return at::linear(blocks.reshape({-1, projection_.size(1)}), projection_);
}

}  // namespace vlm
