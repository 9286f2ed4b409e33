#include "model/weights.hpp"

#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <redraft/cxx/random.hpp>

namespace vlm {
namespace {

Adapter no_adapter(const std::string& /*layer*/, int64_t /*inputs*/, int64_t /*outputs*/) {
  return {};
}

/// Each weight has its own seed, so it does not depend on which others there are.
at::Tensor draw(at::IntArrayRef shape, Start start, double embedding_deviation, uint64_t seed) {
  const at::Tensor weight = at::empty(shape);
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  if (start.kind == Start::embedding) {
    return weight.normal_(0, embedding_deviation, generator);
  }
  if (start.kind == Start::uniform) {
    const double bound = 1 / std::sqrt(start.inputs);
    return weight.uniform_(-bound, bound, generator);
  }
  return weight.fill_(start.kind == Start::ones ? 1 : 0);
}

Tensors random_weights(const Blueprint& blueprint, uint64_t seed) {
  Tensors weights;
  const auto weight = [&](const std::string& name, at::IntArrayRef shape, Start start) {
    weights[name] = draw(shape, start, blueprint.embedding_deviation, rd::derive(seed, name));
    return weights[name];
  };
  const Network network(blueprint.config, {weight, no_adapter});
  return weights;
}

Tensors read_weights(const Blueprint& blueprint) {
  Tensors weights;
  for (const std::filesystem::path& path : blueprint.weight_files) {
    weights.merge(rd::torch::read_safetensors(path));
  }
  // Some checkpoints store a tied head all the same.
  const auto head = weights.find("lm_head.weight");
  const auto embeddings = weights.find(blueprint.config.decoder.prefix + "embed_tokens.weight");
  if (blueprint.config.decoder.tied_embeddings && head != weights.end() &&
      embeddings != weights.end() && head->second.equal(embeddings->second)) {
    weights.erase(head);
  }

  Tensors expected;
  const auto expect = [&](const std::string& name, at::IntArrayRef shape, Start /*start*/) {
    if (!weights.contains(name)) {
      throw rd::bad_input("the tensor " + name + " is missing");
    }
    return expected[name] = at::empty(shape, at::kMeta);
  };
  const Network network(blueprint.config, {expect, no_adapter});
  rd::torch::require_same_layout(weights, expected);
  return weights;
}

}  // namespace

Network::Network(const ModelConfig& config, const WeightSource& source)
    : decoder(config.decoder, source) {
  if (config.tower) {
    tower.emplace(*config.tower, config.decoder.width, source);
  }
}

std::optional<Lora> read_lora(const rd::Value& option) {
  if (option.is_null()) {
    return std::nullopt;
  }
  const std::vector<std::string> layers{
      "q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"};
  const std::string expected = "expected some of " + c10::Join(", ", layers);
  Lora lora{option["rank"].integer(), option["alpha"].number() / option["rank"].number(), {}};
  for (const rd::Value& target : option["targets"].list()) {
    if (std::ranges::count(layers, target.text()) == 0) {
      throw rd::bad_option("lora", "no layer is called '" + target.text() + "'; " + expected);
    }
    lora.targets.push_back(target.text());
  }
  if (lora.targets.empty()) {
    throw rd::bad_option("lora", "`targets` is empty; " + expected);
  }
  if (lora.scale == 0) {
    throw rd::bad_option("lora", "`alpha` is 0, so the adapters would do nothing");
  }
  return lora;
}

Tensors starting_weights(const Blueprint& blueprint, uint64_t seed) {
  if (blueprint.weight_files.empty()) {
    return random_weights(blueprint, seed);
  }
  try {
    return read_weights(blueprint);
  } catch (const rd::Error& error) {
    throw rd::Error(error.status(), error.what(), "checkpoint");
  }
}

Tensors starting_adapters(const ModelConfig& config, const Lora& lora, uint64_t seed) {
  Tensors adapters;
  const auto no_weight = [](const std::string& /*name*/, at::IntArrayRef /*shape*/, Start) {
    return at::Tensor();
  };
  const auto add = [&](const std::string& layer, int64_t inputs, int64_t outputs) {
    if (std::ranges::count(lora.targets, layer.substr(layer.rfind('.') + 1)) > 0) {
      adapters[layer + ".lora_A.weight"] =
          draw({lora.rank, inputs}, {Start::uniform, inputs}, 0, rd::derive(seed, layer));
      adapters[layer + ".lora_B.weight"] = at::empty({outputs, lora.rank}).zero_();
    }
    return Adapter{};
  };
  const Network network(config, {no_weight, add});
  return adapters;
}

Network make_network(
    const ModelConfig& config,
    const Tensors& weights,
    const Tensors& adapters,
    double adapter_scale) {
  const auto weight = [&](const std::string& name, at::IntArrayRef /*shape*/, Start /*start*/) {
    return weights.at(name);
  };
  const auto adapter = [&](const std::string& layer, int64_t /*inputs*/, int64_t /*outputs*/) {
    const auto down = adapters.find(layer + ".lora_A.weight");
    if (down == adapters.end()) {
      return Adapter{};
    }
    return Adapter{down->second, adapters.at(layer + ".lora_B.weight"), adapter_scale};
  };
  return {config, {weight, adapter}};
}

}  // namespace vlm
