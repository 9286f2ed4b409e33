#include "model/blueprint.hpp"

#include <fmt/format.h>

#include <redraft/sdk/hash.hpp>
#include <redraft/sdk/host.hpp>

#include "checkpoint/fitting.hpp"

namespace vlm {
namespace {

void warn_if_given(const rd::Record& options, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (!options[name].is_null()) {
      rd::warn(fmt::format("vlm/chat: `{}` has no effect on a model of this family", name));
    }
  }
}

void warn_of_unused_options(const ModelConfig& config, const rd::Record& options) {
  if (!std::holds_alternative<SiglipConfig>(config.tower)) {
    warn_if_given(options, {"tile_size", "longest_edge", "split"});
  }
  if (!std::holds_alternative<QwenTowerConfig>(config.tower)) {
    warn_if_given(options, {"min_pixels", "max_pixels"});
  }
}

Blueprint from_scratch(const rd::Setup& setup) {
  const rd::Value& table = setup.options["config"];
  std::vector<std::string> words;
  for (const rd::Value& word : table["vocabulary"].list()) {
    words.push_back(word.text());
  }
  const ModelConfig config = scratch_config(setup);
  return {
      .config = config,
      .format = make_word_format(std::move(words), config),
      .embedding_deviation = table["embedding_std"].number()};
}

Blueprint from_checkpoint(const rd::Setup& setup) {
  const rd::Record& options = setup.options;
  Checkpoint checkpoint(options["checkpoint"].text(), options["revision"].text());
  const ModelConfig config = fitted(checkpoint.config(), setup);
  std::unique_ptr<Tokenizer> tokenizer = checkpoint.tokenizer();
  if (tokenizer->size() > config.decoder.vocabulary) {
    throw rd::bad_input(
        fmt::format(
            "its tokenizer has {} ids, and its model only {}",
            tokenizer->size(),
            config.decoder.vocabulary));
  }
  auto format = make_chat_format(checkpoint.chat_template(), std::move(tokenizer), config);
  rd::Hash settings;
  for (const std::filesystem::path& path : checkpoint.files_used()) {
    settings.add(read_text(path));
  }
  std::vector<std::filesystem::path> weight_files = checkpoint.weight_files();
  return {
      .config = config,
      .format = std::move(format),
      .checkpoint = std::move(checkpoint),
      .weight_files = std::move(weight_files),
      .settings_digest = settings.finish()};
}

}  // namespace

Blueprint make_blueprint(const rd::Setup& setup) {
  const rd::Record& options = setup.options;
  if (sodium_init() < 0) {
    throw rd::Error(RD_FATAL, "libsodium cannot start");
  }
  const bool scratch = starts_from_scratch(options);
  try {
    Blueprint blueprint = scratch ? from_scratch(setup) : from_checkpoint(setup);
    warn_of_unused_options(blueprint.config, options);
    return blueprint;
  } catch (const rd::Error& error) {
    if (error.status() != RD_BAD_INPUT || !error.option().empty()) {
      throw;
    }
    if (scratch) {
      throw rd::bad_option("config", error.what());
    }
    throw rd::bad_option(
        "checkpoint", fmt::format("cannot use {}: {}", options["checkpoint"].text(), error.what()));
  }
}

}  // namespace vlm
