// The sizes of a model: a decoder of Llama's kind, with or without a vision tower before it.
#pragma once

#include <string>
#include <variant>

#include "kernels/product.hpp"
#include "vision/patching.hpp"
#include "vision/tiling.hpp"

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
  bool biases = false;      ///< On queries, keys and values.
  bool head_norms = false;  ///< On each head of the queries and keys.

  /// For each rotary frequency, the part of a token's position that it turns by: 0 for time, 1 for
  /// row and 2 for column. Empty when all turn by time.
  std::vector<int64_t> rope_axes;
};

struct SiglipConfig {
  static constexpr int64_t patches_at_once = 2048;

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

  Tiling tiling;
};

struct QwenTowerConfig {
  bool is_qwen3;
  int64_t layers;
  int64_t width;
  int64_t feed_forward;
  int64_t heads;
  double rope_theta;
  Patching patching;

  // Qwen2.5 only.
  int window_side = 0;                 ///< In tokens.
  std::vector<int64_t> global_layers;  ///< These attend beyond a window.

  // Qwen3 only.
  int64_t table_side = 0;     ///< Of the learnt positions.
  std::vector<int64_t> taps;  ///< These layers' outputs go to the decoder's first layers.
};

/// How the user wants the model run.
struct Execution {
  bool bf16 = false;
  bool gradient_checkpointing = false;
  int quantize = 0;  ///< The bits of a weight in the decoder's layers; 0 leaves them as they are.
  bool on_cpu = true;
};

using kernels::quantization_group;

inline bool can_quantize(const DecoderConfig& decoder) {
  return decoder.width % quantization_group == 0 &&
         decoder.feed_forward % quantization_group == 0 &&
         decoder.heads * decoder.head_size % quantization_group == 0;
}

/// How many weights are quantised or widened at a time. The CPU's stay in its cache.
constexpr int64_t weights_in_block(bool on_cpu) {
  return on_cpu ? 1 << 22 : 1 << 25;
}

struct ModelConfig {
  DecoderConfig decoder;
  std::variant<std::monostate, SiglipConfig, QwenTowerConfig> tower;
  Execution execution;
  bool saved_in_bf16 = false;  ///< As its config.json says.

  /// The bits of a weight in one of the decoder's matrices, as loaded. The tables, which are the
  /// embeddings and the head, lose too much with 4. The CPU decodes as fast as it reads weights, so
  /// it widens bf16 ones only as it uses them, which gives the same numbers.
  int matrix_bits(bool is_table) const {
    if (execution.quantize > 0) {
      return is_table ? 8 : execution.quantize;
    }
    return execution.bf16 || (saved_in_bf16 && execution.on_cpu) ? 16 : 32;
  }
};

}  // namespace vlm
