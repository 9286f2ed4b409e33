// The Llama decoder.
#pragma once

#include "model/config.hpp"
#include "model/layers.hpp"
#include "model/token_tree.hpp"

namespace vlm {

/// One layer's keys and values, with a row for each node computed so far and some to spare.
struct LayerCache {
  at::Tensor keys;
  at::Tensor values;
};

using Cache = std::vector<LayerCache>;

class Decoder {
 public:
  Decoder(const DecoderConfig& config, const WeightSource& source);

  at::Tensor embed(std::span<const Token> tokens) const;

  /// The final states of the nodes `wanted`, given the embeddings of the tree's newest nodes.
  /// `cache` holds all the older ones, and gains these. Without a cache, all nodes are new.
  at::Tensor forward(
      at::Tensor embeddings,
      const TokenTree& tree,
      std::span<const Node> wanted,
      Cache* cache = nullptr) const;

  at::Tensor logits(const at::Tensor& states) const;

 private:
  struct Layer {
    RmsNorm attention_norm;
    Linear query;
    Linear key;
    Linear value;
    Linear output;
    RmsNorm feed_forward_norm;
    Linear gate;
    Linear up;
    Linear down;
  };

  Layer make_layer(const WeightSource& source, const std::string& name) const;

  DecoderConfig config_;
  at::Tensor embeddings_;
  std::vector<Layer> layers_;
  RmsNorm norm_;
  at::Tensor head_;
};

}  // namespace vlm
