#pragma once

#include <filesystem>

#include "model/config.hpp"
#include "text/chat_format.hpp"

namespace vlm {

/// All that a model is built from.
struct Blueprint {
  ModelConfig config;
  std::unique_ptr<ChatFormat> format;

  /// Safetensors files. With none, the weights are drawn at random.
  std::vector<std::filesystem::path> weight_files;
  double embedding_deviation = 0;
};

/// From the component's options, by `checkpoint` or by `config`. May download. Blames an option
/// for whatever it refuses.
Blueprint make_blueprint(const rd::Record& options);

}  // namespace vlm
