// The sizes of a model: a Llama decoder, with or without a SigLIP tower before it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace vlm {

struct DecoderConfig {
  std::string prefix;  ///< Of its weights' names.
  int64_t vocabulary;
  int64_t context;
  int64_t layers;
  int64_t width;
  int64_t feed_forward;
  int64_t heads;
  int64_t key_value_heads;
  int64_t head_size;
  double rope_theta;
  double norm_epsilon;
  bool tied_embeddings;
};

struct TowerConfig {
  int64_t layers;
  int64_t width;
  int64_t feed_forward;
  int64_t heads;
  int64_t image_size;  ///< The side that the position table was made for.
  int64_t patch_size;
  int64_t scale_factor;  ///< Each square of this many patches a side becomes one token.
  double norm_epsilon;

  /// Whether patches find their positions by transformers' fp32 arithmetic, which for some sizes
  /// rounds two neighbours to the same one.
  bool rounded_positions;
};

struct ModelConfig {
  DecoderConfig decoder;
  std::optional<TowerConfig> tower;
};

}  // namespace vlm
