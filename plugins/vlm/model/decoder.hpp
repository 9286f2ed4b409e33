// The decoder of Llama and Qwen.
#pragma once

#include "model/kv_cache.hpp"
#include "model/layers.hpp"
#include "model/token_tree.hpp"

namespace vlm {

/// What the decoder is given for a tree's nodes.
struct DecoderInput {
  at::Tensor embeddings;
  at::Tensor image_rows;
  std::vector<at::Tensor> additions;  ///< Each is added to `image_rows` after one of the layers.
};

/// Gets a layer's index, and its keys and values for each node.
using KeepKeys = std::function<void(size_t, const at::Tensor&, const at::Tensor&)>;

class Decoder {
 public:
  Decoder(const ModelConfig& model, const WeightSource& source);

  /// That of its weights, and so of its inputs and results.
  at::Device device() const { return embeddings_.numbers.device(); }

  at::Tensor embed(std::span<const Token> tokens) const;

  /// The final states of the nodes `wanted`, which are text.
  at::Tensor forward(
      const DecoderInput& input,
      const TokenTree& tree,
      std::span<const Node> wanted,
      const KeepKeys& keep = {}) const;

  /// The final state of one new token for each context, whose last slot gets its keys and values.
  at::Tensor decode(
      std::span<const Token> tokens,
      std::span<const Position> positions,
      std::span<const Context> contexts,
      const KvCache& cache) const;

  /// [rows, vocabulary], in fp32.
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
    std::optional<RmsNorm> query_norm;
    std::optional<RmsNorm> key_norm;
  };

  struct Pass;

  Layer make_layer(const WeightSource& source, const std::string& name) const;
  at::ScalarType type_for(int64_t rows) const;
  Rotation rotation(std::span<const Position> positions) const;
  at::Tensor run(const DecoderInput& input, const std::shared_ptr<const Pass>& pass) const;
  at::Tensor run_layer(size_t index, const Pass& pass, at::Tensor x) const;

  DecoderConfig config_;
  Execution execution_;
  Matrix embeddings_;
  std::vector<Layer> layers_;
  RmsNorm norm_;
  Linear head_;
};

}  // namespace vlm
