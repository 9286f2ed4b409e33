// SmolVLM's vision tower, SigLIP, and the connector that makes decoder inputs of its output.
#pragma once

#include "model/config.hpp"
#include "model/layers.hpp"

namespace vlm {

class Tower {
 public:
  Tower(const TowerConfig& config, int64_t decoder_width, const WeightSource& source);

  /// [tiles, channels, side, side] to [tiles * tokens for each, decoder's width].
  at::Tensor forward(const at::Tensor& tiles) const;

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

  Layer make_layer(const WeightSource& source, const std::string& name) const;
  at::Tensor embed(const at::Tensor& tiles, int64_t side) const;
  at::Tensor position_ids(int64_t side) const;
  at::Tensor attend(const Layer& layer, const at::Tensor& x, int64_t patches) const;
  at::Tensor connect(const at::Tensor& x, int64_t side) const;

  TowerConfig config_;
  at::Tensor patch_weight_;
  at::Tensor patch_bias_;
  at::Tensor positions_;
  std::vector<Layer> layers_;
  LayerNorm norm_;
  at::Tensor projection_;
};

}  // namespace vlm
