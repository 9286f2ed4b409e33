#include "schema/token_filter.hpp"

#include <algorithm>
#include <redraft/cxx/error.hpp>

namespace vlm {
namespace {

constexpr size_t max_masks = 1024;  // 19 MB for 152,000 tokens.

}  // namespace

TokenFilter::TokenFilter(std::vector<std::string> tokens) : tokens_(std::move(tokens)) {
  for (uint32_t token = 0; token < tokens_.size(); ++token) {
    if (!tokens_[token].empty()) {
      sorted_.push_back(token);
    }
  }
  std::ranges::stable_sort(
      sorted_, {}, [this](uint32_t token) -> const std::string& { return tokens_[token]; });

  std::vector<size_t> path;  // The nodes that spell the previous token.
  for (uint32_t i = 0; i < sorted_.size(); ++i) {
    const std::string& token = tokens_[sorted_[i]];
    const auto byte_at = [this](size_t node) { return trie_[node].byte; };
    path.erase(std::ranges::mismatch(path, token, {}, byte_at).in1, path.end());
    while (path.size() < token.size()) {
      path.push_back(trie_.size());
      trie_.push_back({token[path.size() - 1], static_cast<uint32_t>(path.size()), 0, i, i});
    }
    trie_[path.back()].last_token = i + 1;
    for (const size_t node : path) {
      trie_[node].end = static_cast<uint32_t>(trie_.size());
    }
    longest_ = std::max(longest_, static_cast<uint32_t>(token.size()));
  }
}

const std::vector<bool>& TokenFilter::allowed(const Schema::State& state) {
  std::pair key(state.position_within(static_cast<int32_t>(longest_)), state.program_->text);
  if (const auto known = masks_.find(key); known != masks_.end()) {
    return known->second;
  }
  if (masks_.size() == max_masks) {
    masks_.clear();
  }
  return masks_.emplace(std::move(key), walk(state)).first->second;
}

std::vector<bool> TokenFilter::walk(const Schema::State& state) const {
  std::vector<bool> mask(tokens_.size());
  std::vector<Schema::State> at_depth(longest_ + 1, state);
  for (size_t index = 0; index < trie_.size();) {
    const Node& node = trie_[index];
    Schema::State& here = at_depth[node.depth];
    here.at_ = at_depth[node.depth - 1].at_;
    if (!here.advance(node.byte)) {
      index = node.end;
      continue;
    }
    for (uint32_t i = node.first_token; i < node.last_token; ++i) {
      mask[sorted_[i]] = true;
    }
    ++index;
  }
  return mask;
}

std::vector<int64_t> TokenFilter::closing(const Schema::State& state) const {
  const auto bytes_of = [this](uint32_t token) { return std::string_view(tokens_[token]); };
  const std::string text = state.completion();
  std::vector<int64_t> closing;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view start = rest.substr(0, longest_);
    while (!start.empty() && !std::ranges::binary_search(sorted_, start, {}, bytes_of)) {
      start.remove_suffix(1);
    }
    if (start.empty()) {
      throw rd::bad_input("the model's vocabulary cannot spell a reply that fits the schema");
    }
    closing.push_back(*std::ranges::lower_bound(sorted_, start, {}, bytes_of));
    rest.remove_prefix(start.size());
  }
  return closing;
}

}  // namespace vlm
