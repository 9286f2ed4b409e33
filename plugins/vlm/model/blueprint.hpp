#pragma once

#include <redraft/sdk/component.hpp>

#include "checkpoint/checkpoint.hpp"
#include "text/chat_format.hpp"

namespace vlm {

/// All that a model is built from.
struct Blueprint {
  ModelConfig config;
  std::unique_ptr<ChatFormat> format;

  /// Without one, the weights are drawn at random.
  std::optional<Checkpoint> checkpoint;
  std::vector<std::filesystem::path> weight_files;
  double embedding_deviation = 0;

  /// Of all but the weights that the checkpoint gave.
  std::string settings_digest;
};

/// From the component's options, by `checkpoint` or by `config`. May download. Blames an option
/// for whatever it refuses.
Blueprint make_blueprint(const rd::Setup& setup);

}  // namespace vlm
