#include "checkpoint/checkpoint.hpp"

#include <fstream>
#include <set>

#include "checkpoint/json.hpp"

namespace vlm {
namespace {

namespace fs = std::filesystem;

/// Gives `read(the file's JSON)`, and blames the file for a value of the wrong type.
template <class Read>
auto read_json(const fs::path& path, Read read) {
  try {
    return read(Json::parse(std::ifstream(path)));
  } catch (const Json::exception& error) {
    throw rd::bad_input(path.string() + " is cut off or damaged: " + error.what());
  }
}

/// Files leave out what equals transformers' default, which is `fallback`.
int size_or(const Json& object, const std::string& key, int64_t fallback) {
  const int64_t size = field_or(object, key, fallback);
  if (size < 1 || size > 1 << 24) {
    throw rd::bad_input(key + " is " + std::to_string(size) + ", which is no possible size");
  }
  return static_cast<int>(size);
}

double read_rope_theta(const Json& text) {
  for (const std::string key : {"rope_scaling", "rope_parameters"}) {
    require_setting("config.json's " + key, field(text, key), "rope_type", "default");
    require_setting("config.json's " + key, field(text, key), "type", "default");
  }
  const double old_style = field_or(text, "rope_theta", 10000.0);
  return field_or(field(text, "rope_parameters"), "rope_theta", old_style);
}

DecoderConfig read_decoder(const Json& text, const std::string& prefix, bool tied_embeddings) {
  require_setting("config.json", text, "model_type", "llama");
  require_setting("config.json", text, "hidden_act", "silu");
  require_setting("config.json", text, "attention_bias", false);
  require_setting("config.json", text, "mlp_bias", false);
  const int64_t width = size_or(text, "hidden_size", 4096);
  const int64_t heads = size_or(text, "num_attention_heads", 32);
  return {
      .prefix = prefix,
      .vocabulary = size_or(text, "vocab_size", 32000),
      .context = size_or(text, "max_position_embeddings", 2048),
      .layers = size_or(text, "num_hidden_layers", 32),
      .width = width,
      .feed_forward = size_or(text, "intermediate_size", 11008),
      .heads = heads,
      .key_value_heads = size_or(text, "num_key_value_heads", heads),
      .head_size = size_or(text, "head_dim", width / heads),
      .rope_theta = read_rope_theta(text),
      .norm_epsilon = field_or(text, "rms_norm_eps", 1e-6),
      .tied_embeddings = tied_embeddings};
}

TowerConfig read_tower(const Json& vision, int64_t scale_factor) {
  require_setting("config.json's vision_config", vision, "hidden_act", "gelu_pytorch_tanh");
  require_setting("config.json's vision_config", vision, "num_channels", 3);
  return {
      .layers = size_or(vision, "num_hidden_layers", 12),
      .width = size_or(vision, "hidden_size", 1152),
      .feed_forward = size_or(vision, "intermediate_size", 3072),
      .heads = size_or(vision, "num_attention_heads", 16),
      .image_size = size_or(vision, "image_size", 224),
      .patch_size = size_or(vision, "patch_size", 32),
      .scale_factor = scale_factor,
      .norm_epsilon = field_or(vision, "layer_norm_eps", 1e-6),
      .rounded_positions = true};
}

ModelConfig read_config(const Json& json) {
  const Json& type = field(json, "model_type");
  if (type != "llama" && type != "idefics3" && type != "smolvlm") {
    throw rd::bad_input(
        "its model_type is " + type.dump() +
        ", and only llama, idefics3 and smolvlm are supported");
  }
  if (!field(json, "quantization_config").is_null()) {
    throw rd::bad_input("it has a quantization_config; use the checkpoint that is not quantised");
  }
  const bool tied = field_or(json, "tie_word_embeddings", false);
  if (type == "llama") {
    return {read_decoder(json, "model.", tied)};
  }
  return {
      read_decoder(json.at("text_config"), "model.text_model.", tied),
      read_tower(json.at("vision_config"), size_or(json, "scale_factor", 2))};
}

Tiling read_tiling(const Json& json) {
  const std::string where = "the image processor";
  constexpr int lanczos = 1;
  require_setting(where, json, "resample", lanczos);
  require_setting(where, json, "rescale_factor", 1.0 / 255);
  for (const std::string step : {"do_resize", "do_rescale", "do_normalize"}) {
    require_setting(where, json, step, true);
  }
  constexpr int largest_edge = 4096;  // transformers scales no picture beyond it.
  Tiling tiling{
      std::min(size_or(field(json, "size"), "longest_edge", 1456), largest_edge),
      size_or(field(json, "max_image_size"), "longest_edge", 364),
      field_or(json, "do_image_splitting", true)};
  tiling.mean = field_or(json, "image_mean", tiling.mean);
  tiling.deviation = field_or(json, "image_std", tiling.deviation);
  return tiling;
}

std::set<std::string> read_shard_names(const Json& index) {
  std::set<std::string> names;
  for (const std::string name : index.at("weight_map")) {
    if (name.find('/') != std::string::npos) {
      throw rd::bad_input("its index names the shard " + name + ", which is in another folder");
    }
    names.insert(name);
  }
  if (names.empty()) {
    throw rd::bad_input("its index names no shards");
  }
  return names;
}

}  // namespace

Checkpoint::Checkpoint(const std::string& name, const std::string& revision) {
  if (!fs::path(name).is_absolute()) {
    repository_.emplace(name, revision);
  } else if (fs::is_directory(name)) {
    folder_ = name;
  } else {
    throw rd::bad_input("it is not a folder; expected one that holds config.json");
  }
}

std::optional<fs::path> Checkpoint::find(const std::string& file) {
  if (repository_) {
    return repository_->find(file);
  }
  return fs::is_regular_file(folder_ / file) ? std::optional(folder_ / file) : std::nullopt;
}

fs::path Checkpoint::require(const std::string& file) {
  const std::optional<fs::path> path = find(file);
  if (!path) {
    throw rd::bad_input("it has no " + file + (repository_ ? repository_->absence_hint() : ""));
  }
  return *path;
}

ModelConfig Checkpoint::config() {
  return read_json(require("config.json"), read_config);
}

Tiling Checkpoint::tiling() {
  // transformers 5 nests the image processor's settings in the processor's.
  if (const auto path = find("processor_config.json")) {
    const Json nested =
        read_json(*path, [](const Json& json) { return field(json, "image_processor"); });
    if (!nested.is_null()) {
      return read_json(*path, [&](const Json& /*whole*/) { return read_tiling(nested); });
    }
  }
  return read_json(require("preprocessor_config.json"), read_tiling);
}

std::unique_ptr<Tokenizer> Checkpoint::tokenizer() {
  return read_json(require("tokenizer.json"), make_bpe_tokenizer);
}

std::string Checkpoint::chat_template() {
  if (const auto path = find("chat_template.jinja")) {
    std::ifstream file(*path);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  const std::optional<fs::path> own_file = find("chat_template.json");
  return read_json(own_file ? *own_file : require("tokenizer_config.json"), [](const Json& json) {
    if (!field(json, "chat_template").is_string()) {
      throw rd::bad_input("it has no chat template; use the model's instruction-tuned version");
    }
    return json.at("chat_template").get<std::string>();
  });
}

std::vector<fs::path> Checkpoint::weight_files() {
  const std::string whole = "model.safetensors";
  if (const auto path = find(whole)) {
    return {*path};
  }
  const std::optional<fs::path> index = find(whole + ".index.json");
  if (!index) {
    return {require(whole)};
  }
  std::vector<fs::path> shards;
  for (const std::string& name : read_json(*index, read_shard_names)) {
    shards.push_back(require(name));
  }
  return shards;
}

}  // namespace vlm
