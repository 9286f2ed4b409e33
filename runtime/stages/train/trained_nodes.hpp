// A node that a stage trains, and the weights that such nodes have.
#pragma once

#include "graph/graph.hpp"
#include "stages/train/optimizer.hpp"

namespace redraft {

struct TrainedNode {
  Setting key;  ///< Its path, as `train` gives it.
  const Node* node;
  Setting table;   ///< The stage's, with the changes that `nodes` has for it.
  size_t weights;  ///< An index into those of the stage.

  const std::string& path() const { return key.text(); }
  const ModelSpec& model() const { return *node->model; }

  /// Whether its inputs are known without running the graph.
  bool takes_only_item_fields() const {
    return node->reads_only_the_item() && !node->each && node->name == path();
  }
};

struct TrainedWeights {
  const ModelSpec* model;
  Optimizer optimizer;
};

/// From a stage's `train` and `nodes`.
struct TrainedParts {
  /// `own_keys` are those that `nodes` may change. `node_at` finds the node that a setting names.
  TrainedParts(
      const Setting& stage,
      const std::vector<std::string>& own_keys,
      const std::function<const Node&(const Setting&)>& node_at);

  std::vector<TrainedNode> nodes;
  std::vector<TrainedWeights> weights;
};

}  // namespace redraft
