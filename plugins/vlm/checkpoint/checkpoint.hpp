#pragma once

#include "checkpoint/hub.hpp"
#include "model/config.hpp"
#include "text/tokenizer.hpp"
#include "vision/tiling.hpp"

namespace vlm {

/// The files that transformers writes for a model. Each function throws RD_BAD_INPUT for a file
/// that is missing or damaged, or that asks for something not implemented here.
class Checkpoint {
 public:
  /// `name` is an absolute path, or a hub id.
  Checkpoint(const std::string& name, const std::string& revision);

  ModelConfig config();

  /// Without `tokens_per_tile`.
  Tiling tiling();

  std::unique_ptr<Tokenizer> tokenizer();
  std::string chat_template();
  std::vector<std::filesystem::path> weight_files();

 private:
  std::optional<std::filesystem::path> find(const std::string& file);
  std::filesystem::path require(const std::string& file);

  std::filesystem::path folder_;
  std::optional<HubRepository> repository_;
};

}  // namespace vlm
