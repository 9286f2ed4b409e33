// Where a network's weights come from.
#pragma once

#include <redraft/sdk/torch/safetensors.hpp>

#include "model/blueprint.hpp"
#include "model/decoder.hpp"
#include "model/tower.hpp"

namespace vlm {

using rd::torch::Tensors;

/// Layers that share the tensors they were built from.
struct Network {
  Network(const ModelConfig& config, const WeightSource& source);

  Decoder decoder;
  std::optional<Tower> tower;
};

struct Lora {
  int64_t rank;
  double scale;
  std::vector<std::string> targets;  ///< The last part of a layer's name, such as q_proj.
};

/// Absent when the option `lora` is.
std::optional<Lora> read_lora(const rd::Value& option);

/// The checkpoint's weights, or random ones: the same every time.
Tensors starting_weights(const Blueprint& blueprint, uint64_t seed);

/// Adapters that change nothing yet, under PEFT's names.
Tensors starting_adapters(const ModelConfig& config, const Lora& lora, uint64_t seed);

Network make_network(
    const ModelConfig& config,
    const Tensors& weights,
    const Tensors& adapters = {},
    double adapter_scale = 0);

}  // namespace vlm
