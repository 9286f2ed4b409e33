#include "model/weights.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <fmt/format.h>

#include <cmath>
#include <redraft/cxx/random.hpp>
#include <redraft/sdk/torch/bridge.hpp>

#include "memory/parameters.hpp"

namespace vlm {
namespace {

constexpr const char* head_name = "lm_head.weight";

Adapter no_adapter(const std::string& /*layer*/, int64_t /*inputs*/, int64_t /*outputs*/) {
  return {};
}

/// Adds a copy of `stored`, in the form in which the model keeps it.
void keep_weight(
    Tensors& weights,
    const ModelConfig& config,
    const std::string& name,
    const at::Tensor& stored,
    at::Device device) {
  const bool is_table = name == head_name || name.ends_with("embed_tokens.weight");
  const bool is_matrix = stored.dim() == 2 && (is_table || name.starts_with(config.decoder.prefix));
  const int bits = is_matrix ? config.matrix_bits(is_table) : 32;
  if (bits <= 8) {
    const Matrix matrix = Matrix::quantized(stored, bits, device);
    weights[name] = matrix.numbers;
    weights[scales_name(name)] = matrix.scales;
    return;
  }
  const bool stays_narrow = bits == 16 && stored.scalar_type() == at::kBFloat16;
  const at::ScalarType type = stays_narrow ? at::kBFloat16 : scalar_type(config.execution);
  weights[name] = at::empty(stored.sizes(), at::device(device).dtype(type)).copy_(stored);
}

/// Each weight has its own seed, so it does not depend on which others there are.
Tensors random_weights(const Blueprint& blueprint, uint64_t seed, at::Device device) {
  Tensors weights;
  const auto weight = [&](const std::string& name, at::IntArrayRef shape, Start start) {
    const at::Tensor drawn =
        random_weight(shape, start, blueprint.embedding_deviation, rd::derive(seed, name));
    keep_weight(weights, blueprint.config, name, drawn, device);
    return at::Tensor();
  };
  const Network network(blueprint.config, {weight, no_adapter});
  return weights;
}

Tensors read_files(
    const Blueprint& blueprint, at::Device device, const std::string& left_out = "") {
  Tensors weights;
  const auto keep = [&](const std::string& name, const at::Tensor& stored) {
    if (name != left_out) {
      keep_weight(weights, blueprint.config, current_name(blueprint.config, name), stored, device);
    }
  };
  for (const std::filesystem::path& path : blueprint.weight_files) {
    rd::torch::visit_safetensors(path, /*header_only=*/false, keep);
  }
  return weights;
}

void require_layout(const ModelConfig& config, const Tensors& stored) {
  Tensors found;
  for (const auto& [name, tensor] : stored) {
    found[current_name(config, name)] = tensor;
  }
  if (config.decoder.tied_embeddings) {
    found.erase(head_name);  // Some checkpoints store a tied head all the same.
  }
  Tensors expected;
  const auto expect = [&](const std::string& name, at::IntArrayRef shape, Start /*start*/) {
    if (!found.contains(name)) {
      throw rd::bad_input("the tensor " + name + " is missing");
    }
    return expected[name] = at::empty(shape, at::kMeta);
  };
  const Network network(config, {expect, no_adapter});
  rd::torch::require_same_layout(found, expected);
}

void require_room(const ModelConfig& config, int32_t device) {
  const int64_t bytes = weight_bytes(config);
  if (has_room(device, bytes)) {
    return;
  }
  int64_t room = 0;
  for (int64_t step = bytes / 2; step > bytes / 1000; step /= 2) {
    room += has_room(device, room + step) ? step : 0;
  }
  throw rd::Error(
      RD_OUT_OF_MEMORY,
      fmt::format(
          "its weights need {}, which is more memory than is left; give it{} a smaller checkpoint "
          "or more memory",
          in_mib_or_gib(bytes),
          ways_to_fit(config, room)));
}

Tensors read_weights(const Blueprint& blueprint, int32_t device) {
  const ModelConfig& config = blueprint.config;
  require_layout(config, stored_tensors(blueprint));
  require_room(config, device);

  Tensors weights = read_files(blueprint, rd::torch::device(device));
  if (config.decoder.tied_embeddings && weights.contains(head_name)) {
    if (!weights.at(head_name).equal(weights.at(config.decoder.prefix + "embed_tokens.weight"))) {
      throw rd::bad_input(
          "config.json has tie_word_embeddings, and lm_head.weight differs from the embeddings");
    }
    weights.erase(head_name);
    weights.erase(scales_name(head_name));
  }
  return weights;
}

/// Changes when a file is replaced or written to.
/// Unlike rd::stamp_of, it ignores a new mode or link, so that a backup ends no run.
std::string stamp_of(const std::vector<std::filesystem::path>& files) {
  std::string stamp;
  for (const std::filesystem::path& file : files) {
    std::error_code missing;
    const auto written = std::filesystem::last_write_time(file, missing).time_since_epoch();
    stamp += fmt::format("{} {};", std::filesystem::file_size(file, missing), written.count());
  }
  return stamp;
}

}  // namespace

Network::Network(const ModelConfig& config, const WeightSource& source) : decoder(config, source) {
  if (std::holds_alternative<SiglipConfig>(config.tower)) {
    tower = make_siglip_tower(config, source);
  } else if (std::holds_alternative<QwenTowerConfig>(config.tower)) {
    tower = make_qwen_tower(config, source);
  }
}

double Lora::scale() const {
  return alpha / (rank_stabilised ? std::sqrt(rank) : static_cast<double>(rank));
}

Adapter Lora::of(const std::string& layer) const {
  const auto down = tensors.find(down_name(layer));
  if (down == tensors.end()) {
    return {};
  }
  return {down->second, tensors.at(up_name(layer)), scale()};
}

Matrix matrix_in(const Tensors& weights, const std::string& name) {
  const auto scales = weights.find(scales_name(name));
  return {weights.at(name), scales != weights.end() ? scales->second : at::Tensor()};
}

Network make_network(const ModelConfig& config, const Tensors& weights, const Lora& lora) {
  const auto weight = [&](const std::string& name, at::IntArrayRef /*shape*/, Start /*start*/) {
    return weights.at(name);
  };
  const auto adapter = [&](const std::string& layer, int64_t /*inputs*/, int64_t /*outputs*/) {
    return lora.of(layer);
  };
  const auto scales = [&](const std::string& name) { return matrix_in(weights, name).scales; };
  return {config, {weight, adapter, scales, config.execution.bf16}};
}

Tensors starting_weights(const Blueprint& blueprint, uint64_t seed, int32_t device) {
  if (blueprint.weight_files.empty()) {
    return random_weights(blueprint, seed, rd::torch::device(device));
  }
  try {
    return read_weights(blueprint, device);
  } catch (const rd::Error& error) {
    throw rd::Error(error.status(), error.what(), "checkpoint");
  }
}

std::function<Tensors()> weights_reader(const Blueprint& blueprint, int32_t device) {
  if (blueprint.weight_files.empty() || blueprint.config.execution.quantize > 0) {
    return {};
  }
  return [&blueprint, device, stamp = stamp_of(blueprint.weight_files)] {
    const auto require_unchanged = [&] {
      if (stamp_of(blueprint.weight_files) != stamp) {
        const std::string folder = blueprint.weight_files.front().parent_path();
        throw rd::Error(RD_FATAL, "its weights in " + folder + " have changed since it was loaded");
      }
    };
    require_unchanged();
    const bool tied = blueprint.config.decoder.tied_embeddings;
    Tensors weights = read_files(blueprint, rd::torch::device(device), tied ? head_name : "");
    require_unchanged();
    return weights;
  };
}

at::Tensor random_weight(
    at::IntArrayRef shape, Start start, double embedding_deviation, uint64_t seed) {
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

std::string current_name(const ModelConfig& config, const std::string& name) {
  if (!std::holds_alternative<QwenTowerConfig>(config.tower)) {
    return name;
  }
  const std::string model = "model.";
  if (name.starts_with("visual.")) {
    return model + name;
  }
  const bool is_current =
      name.starts_with("model.visual.") || name.starts_with(config.decoder.prefix);
  if (name.starts_with(model) && !is_current) {
    return config.decoder.prefix + name.substr(model.size());
  }
  return name;
}

std::string kept_name(const ModelConfig& config, const std::string& name) {
  const bool is_tied = name == head_name && config.decoder.tied_embeddings;
  return is_tied ? config.decoder.prefix + "embed_tokens.weight" : current_name(config, name);
}

Tensors stored_tensors(const Blueprint& blueprint) {
  Tensors stored;
  for (const std::filesystem::path& path : blueprint.weight_files) {
    stored.merge(rd::torch::read_safetensors(path, at::kMeta));
  }
  return stored;
}

int64_t count_elements(const Tensors& tensors) {
  int64_t count = 0;
  for (const auto& [name, tensor] : tensors) {
    count += tensor.numel();
  }
  return count;
}

bool has_room(int32_t device, int64_t bytes) {
  void* block = rd::host().charge(device, bytes);
  rd::host().deallocate(device, block);
  return block != nullptr;
}

}  // namespace vlm
