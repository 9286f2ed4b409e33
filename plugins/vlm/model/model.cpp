#include "model/model.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <sodium.h>

namespace vlm {
namespace {

/// 0 for each token that a reply may hold, and minus infinity for the rest.
at::Tensor make_token_mask(const Blueprint& blueprint) {
  std::vector<float> mask(blueprint.config.decoder.vocabulary);
  for (Token token = 0; token < std::ssize(mask); ++token) {
    mask[token] = blueprint.format->may_reply_with(token) ? 0 : -INFINITY;
  }
  return to_tensor(mask);
}

}  // namespace

Node PromptBatch::add(const Prompt& prompt) {
  images.insert(images.end(), prompt.images.begin(), prompt.images.end());
  Node node = TokenTree::root;
  for (size_t i = 0; i < prompt.tokens.size(); ++i) {
    if (std::ranges::binary_search(prompt.image_slots, i)) {
      node = tree.branch(node, prompt.tokens[i]);
      image_nodes.push_back(node);
    } else {
      node = tree.extend(node, prompt.tokens[i]);
    }
  }
  return node;
}

at::Tensor FeatureCache::get(const rd::Image& image, const std::function<at::Tensor()>& compute) {
  // The shape is the hash's key, as the same bytes can make pictures of several shapes.
  const std::array<int64_t, 2> shape{image.width(), image.height()};
  Digest digest{};
  crypto_generichash(
      digest.data(),
      digest.size(),
      image.pixels().data(),
      image.pixels().size(),
      reinterpret_cast<const uint8_t*>(shape.data()),
      sizeof(shape));
  if (const auto found = index_.find(digest); found != index_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front().second;
  }

  at::Tensor features = compute();
  entries_.emplace_front(digest, features);
  index_[digest] = entries_.begin();
  bytes_ += features.nbytes();
  while (bytes_ > capacity_) {
    bytes_ -= entries_.back().second.nbytes();
    index_.erase(entries_.back().first);
    entries_.pop_back();
  }
  return features;
}

Model::Model(const rd::Record& options, uint64_t seed)
    : blueprint_(make_blueprint(options)),
      seed_(seed),
      lora_(read_lora(options["lora"])),
      weights_(starting_weights(blueprint_, seed)),
      training_(
          lora_ ? starting_adapters(config(), *lora_, seed) : weights_,
          lora_ ? "base_model.model." : ""),
      current_(network_with(training_.optimiser().parameters())),
      token_mask_(make_token_mask(blueprint_)),
      feature_cache_(options["feature_cache_mib"].integer() << 20) {
  if (sodium_init() < 0) {
    throw rd::Error(RD_FATAL, "libsodium cannot start");
  }
}

Network Model::network_with(const Tensors& trained) const {
  return lora_ ? make_network(config(), weights_, trained, lora_->scale)
               : make_network(config(), trained);
}

const Network& Model::base() {
  if (!lora_ && training_.untouched()) {
    return current_;
  }
  // Full training overwrites the weights, and few runs want them back, so no copy is kept.
  if (!base_) {
    base_ = make_network(config(), lora_ ? weights_ : starting_weights(blueprint_, seed_));
  }
  return *base_;
}

Network Model::reference() const {
  if (training_.reference().empty()) {
    throw rd::Error(RD_FATAL, "KL needs a reference, and `begin` was not asked to keep one");
  }
  return network_with(training_.reference());
}

at::Tensor Model::pixels(std::span<const rd::Image> images) const {
  const Tiling& tiling = format().tiling().value();
  int64_t tiles = 0;
  for (const rd::Image& image : images) {
    tiles += tiling.grid(image).tiles();
  }
  at::Tensor pixels = at::empty({tiles, 3, tiling.tile_size, tiling.tile_size});
  auto* next = pixels.data_ptr<float>();
  for (const rd::Image& image : images) {
    tiling.write_tiles(image, next);
    next += tiling.grid(image).tiles() * pixels.stride(0);
  }
  return pixels;
}

at::Tensor Model::features(const Tower& tower, std::span<const rd::Image> images) const {
  constexpr int64_t patches_at_once = 2048;
  const int64_t side = format().tiling()->tile_size / config().tower->patch_size;
  const int64_t tiles_at_once = std::max<int64_t>(patches_at_once / (side * side), 1);
  std::vector<at::Tensor> parts = pixels(images).split(tiles_at_once);
  for (at::Tensor& part : parts) {
    part = tower.forward(part);
  }
  return at::cat(parts);
}

at::Tensor Model::embed(const Network& network, const PromptBatch& batch) {
  at::Tensor embeddings = network.decoder.embed(batch.tree.tokens());
  if (batch.images.empty()) {
    return embeddings;
  }
  std::vector<at::Tensor> parts;
  if (lora_) {
    // One picture at a time: rounding depends on the batch, and a hit must equal a miss.
    for (const rd::Image& image : batch.images) {
      parts.push_back(
          feature_cache_.get(image, [&] { return features(*network.tower, {&image, 1}); }));
    }
  } else {
    parts.push_back(features(*network.tower, batch.images));
  }
  return embeddings.index_copy_(0, to_tensor(batch.image_nodes), at::cat(parts));
}

at::Tensor Model::log_probabilities(
    const Network& network, const at::Tensor& states, const at::Tensor& temperatures) const {
  return token_mask_.addcdiv(network.decoder.logits(states), temperatures).log_softmax(1);
}

int64_t Model::logit_rows() const {
  constexpr int64_t logits_at_once = 1 << 23;
  return std::max<int64_t>(logits_at_once / config().decoder.vocabulary, 1);
}

}  // namespace vlm
