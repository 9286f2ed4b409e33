#pragma once

#include <algorithm>
#include <array>
#include <unordered_map>

#include "text/tokenizer.hpp"

namespace vlm {

using Node = int64_t;

/// Time, row and column. They differ only within a picture.
using Position = std::array<int64_t, 3>;

/// A token's place in a picture's grid. Text is a grid of one.
struct Cell {
  int row = 0;
  int column = 0;
};

/// A batch of sequences, in which a start that several share is held once. A token's activations
/// depend only on the path to it, so the decoder computes each node once, with no padding: a
/// group's prompt, and whatever its replies have in common.
class TokenTree {
 public:
  static constexpr Node root = -1;

  /// The child of `parent` that holds `token`, which is added if there is none.
  Node extend(Node parent, Token token) {
    const uint64_t key = static_cast<uint64_t>(parent) << 32 | static_cast<uint64_t>(token);
    const auto [child, is_new] = children_.try_emplace(key, size());
    return is_new ? branch(parent, token) : child->second;
  }

  /// A child that is never shared, for a placeholder whose content the token does not tell.
  Node branch(Node parent, Token token, Cell cell = {}) {
    // A grid's first token starts just past all that came before, and the rest share its time.
    int64_t time = 0;
    if (parent != root) {
      const bool is_first = cell.row == 0 && cell.column == 0;
      time = is_first ? time_after(parent) : positions_[parent][0];
    }
    tokens_.push_back(token);
    parents_.push_back(parent);
    positions_.push_back({time, time + cell.row, time + cell.column});
    return size() - 1;
  }

  int64_t size() const { return std::ssize(tokens_); }

  /// From its first ancestor to `node` itself.
  std::vector<Node> path_to(Node node) const {
    std::vector<Node> path;
    for (; node != root; node = parents_[node]) {
      path.push_back(node);
    }
    std::ranges::reverse(path);
    return path;
  }

  /// The position of text that follows `node`.
  int64_t time_after(Node node) const { return std::ranges::max(positions_[node]) + 1; }

  /// Each has one element for each node. A parent comes before its children.
  std::span<const Token> tokens() const { return tokens_; }
  std::span<const Node> parents() const { return parents_; }
  std::span<const Position> positions() const { return positions_; }

 private:
  Tokens tokens_;
  std::vector<Node> parents_;
  std::vector<Position> positions_;
  std::unordered_map<uint64_t, Node> children_;
};

}  // namespace vlm
