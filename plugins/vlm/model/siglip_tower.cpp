#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/bucketize.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>

#include <redraft/sdk/host.hpp>

#include "model/tower.hpp"

namespace vlm {
namespace {

constexpr int64_t colour_channels = 3;

std::string in_siglip(const std::string& name) {
  return "model.vision_model." + name;
}

class SiglipTower final : public Tower {
 public:
  SiglipTower(const ModelConfig& model, const WeightSource& source)
      : config_(std::get<SiglipConfig>(model.tower)),
        execution_(model.execution),
        norm_(source, in_siglip("post_layernorm"), config_.width, config_.norm_epsilon) {
    const int64_t width = config_.width;
    const int64_t patch = config_.patch_size;
    const Start patch_start{Start::uniform, colour_channels * patch * patch};
    patch_weight_ = source.weight(
        in_siglip("embeddings.patch_embedding.weight"),
        {width, colour_channels, patch, patch},
        patch_start);
    patch_bias_ = source.weight(in_siglip("embeddings.patch_embedding.bias"), {width}, patch_start);

    const int64_t table_side = config_.image_size / patch;
    positions_ = source.weight(
        in_siglip("embeddings.position_embedding.weight"),
        {table_side * table_side, width},
        {Start::embedding});
    for (int64_t i = 0; i < config_.layers; ++i) {
      layers_.push_back(make_layer(source, in_siglip("encoder.layers." + std::to_string(i))));
    }
    projection_ = Linear::plain(
        source, "model.connector.modality_projection.proj", token_width(), model.decoder.width);
  }

  at::Tensor pixels(std::span<const rd::Image> images) const override {
    const Tiling& tiling = config_.tiling;
    int64_t tiles = 0;
    for (const rd::Image& image : images) {
      tiles += tiling.grid(image).tiles();
    }
    at::Tensor pixels = at::empty({tiles, colour_channels, tiling.tile_size, tiling.tile_size});
    auto* next = pixels.data_ptr<float>();
    for (const rd::Image& image : images) {
      tiling.write_tiles(image, next);
      next += tiling.grid(image).tiles() * pixels.stride(0);
    }
    return pixels;
  }

  at::Tensor forward(std::span<const rd::Image> images) const override {
    const int64_t tiles_at_once =
        std::max<int64_t>(SiglipConfig::patches_at_once / (side() * side()), 1);
    std::vector<at::Tensor> parts = pixels(images).split(tiles_at_once);
    for (at::Tensor& part : parts) {
      part = encode(upload(part.to(scalar_type(execution_)), positions_.device()));
    }
    return at::cat(parts).unsqueeze(1);
  }

 private:
  struct Layer {
    LayerNorm attention_norm;
    Linear query;
    Linear key;
    Linear value;
    Linear output;
    LayerNorm feed_forward_norm;
    Linear up;
    Linear down;
  };

  /// A tile's side, in patches.
  int64_t side() const { return config_.tiling.tile_size / config_.patch_size; }

  int64_t token_width() const {
    return config_.width * config_.scale_factor * config_.scale_factor;
  }

  Layer make_layer(const WeightSource& source, const std::string& name) const {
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

  at::Tensor encode(const at::Tensor& tiles) const {
    at::Tensor x = embed(tiles);
    for (const Layer& layer : layers_) {
      rd::throw_if_cancelled();
      x = run_block(
          std::bind_front(&SiglipTower::run_layer, this, std::cref(layer)), x, execution_);
    }
    return connect(norm_(x));
  }

  // Patches do not overlap, so the convolution is a linear layer on each one's pixels.
  at::Tensor embed(const at::Tensor& tiles) const {
    const int64_t patch = config_.patch_size;
    const at::Tensor patches = tiles.unfold(2, patch, patch)
                                   .unfold(3, patch, patch)
                                   .permute({0, 2, 3, 1, 4, 5})
                                   .reshape({tiles.size(0), side() * side(), -1});
    const at::Tensor x =
        at::linear(patches, like(patch_weight_, tiles).flatten(1), like(patch_bias_, tiles));
    return (x + like(positions_.index_select(0, position_ids()), x)).flatten(0, 1);
  }

  // A tile of any size is stretched over the whole position table.
  at::Tensor position_ids() const {
    const int64_t table_side = config_.image_size / config_.patch_size;
    at::Tensor along = (at::arange(side(), at::kLong) * table_side).floor_divide(side());
    if (config_.rounded_positions) {
      const double bucket = 1.0 / static_cast<double>(table_side);
      const at::Tensor boundaries = at::arange(bucket, 1.0, bucket, at::kFloat);
      const at::Tensor fractions =
          at::arange(side(), at::kFloat) * (1 / static_cast<float>(side()));
      along = at::bucketize(fractions, boundaries, /*out_int32=*/false, /*right=*/true);
    }
    return upload((along.unsqueeze(1) * table_side + along).flatten(), positions_.device());
  }

  at::Tensor run_layer(const Layer& layer, const at::Tensor& input) const {
    const at::Tensor normed = layer.attention_norm(input);
    const auto in_heads = [&](const Linear& projection) {
      return projection(normed).view({input.size(0), config_.heads, -1});
    };
    const at::Tensor mixed = window_attention(
        in_heads(layer.query), in_heads(layer.key), in_heads(layer.value), side() * side());
    const at::Tensor x = layer.output(mixed, input);
    return layer.down(gelu_tanh(layer.up(layer.feed_forward_norm(x))), x);
  }

  // Each square block of patches is joined in the order (y, x, channel).
  at::Tensor connect(const at::Tensor& x) const {
    const int64_t scale = config_.scale_factor;
    const at::Tensor blocks =
        x.view({-1, scale, side() / scale, scale, config_.width}).transpose(1, 2);
    return projection_(blocks.reshape({-1, token_width()}));
  }

  SiglipConfig config_;
  Execution execution_;
  at::Tensor patch_weight_;
  at::Tensor patch_bias_;
  at::Tensor positions_;
  std::vector<Layer> layers_;
  LayerNorm norm_;
  Linear projection_;
};

}  // namespace

std::unique_ptr<Tower> make_siglip_tower(const ModelConfig& config, const WeightSource& source) {
  return std::make_unique<SiglipTower>(config, source);
}

}  // namespace vlm
