#include "stages/train/trained_nodes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "config/load.hpp"

namespace redraft {

namespace {

void check_trainable(const Setting& key, const ModelSpec& model) {
  if (!model.weights().component().trainable) {
    key.fail(
        fmt::format(
            "'{}' uses {}, which cannot be trained", key.text(), model.weights().choice.use()));
  }
  if (model.base_weights) {
    key.fail(
        fmt::format(
            R"('{0}' asks the frozen weights of '{1}'; to train it, set backend = "{1}")",
            key.text(),
            model.weights().name));
  }
}

/// A path may be one quoted key, or a table for each of its parts.
void change_nodes(
    const Setting& table,
    const std::string& prefix,
    const std::vector<std::string>& own_keys,
    std::vector<TrainedNode>& nodes) {
  for (const Setting& entry : table.entries()) {
    const std::string path = prefix + entry.name;
    const auto is_within = [&](const TrainedNode& node) {
      return node.path().starts_with(path + ".");
    };
    if (const auto own = std::ranges::find(nodes, path, &TrainedNode::path); own != nodes.end()) {
      entry.allow_only("a trained node", own_keys);
      if (entry.find("rewards") != nullptr) {
        std::erase_if(
            own->table.children, [](const Setting& key) { return key.name == "rewards"; });
      }
      Setting changes = entry;
      if (Setting* advantage = find_named(changes.children, "advantage")) {
        *advantage = advantage->spelled_out("use");
      }
      merge(own->table, std::move(changes));
    } else if (std::ranges::any_of(nodes, is_within)) {
      change_nodes(entry, path + ".", own_keys, nodes);
    } else {
      entry.fail(
          fmt::format(
              "'nodes' has a table for '{}', but the stage trains {}; add it to 'train'",
              path,
              fmt::join(nodes | std::views::transform(&TrainedNode::path), ", ")));
    }
  }
}

}  // namespace

TrainedParts::TrainedParts(
    const Setting& stage,
    const std::vector<std::string>& own_keys,
    const std::function<const Node&(const Setting&)>& node_at) {
  for (const Setting& key : stage.at("train").well_formed().elements()) {
    const Node& node = node_at(key);
    check_trainable(key, *node.model);
    if (std::ranges::count(nodes, key.text(), &TrainedNode::path) > 0) {
      key.fail(fmt::format("'train' names '{}' twice", key.text()));
    }
    nodes.push_back({key, &node, stage, 0});
  }
  if (nodes.empty()) {
    stage.at("train").fail("'train' needs at least one node");
  }
  change_nodes(stage.table_or_empty("nodes"), "", own_keys, nodes);

  for (TrainedNode& node : nodes) {
    const ModelSpec* model = &node.model().weights();
    const Optimizer optimizer(node.table.table_or_empty("optimizer"));
    node.weights = std::ranges::find(weights, model, &TrainedWeights::model) - weights.begin();
    if (node.weights == weights.size()) {
      weights.push_back({model, optimizer});
    } else if (optimizer != weights[node.weights].optimizer) {
      node.key.fail(
          fmt::format(
              "'{}' and '{}' share the weights of '{}', which have one optimiser, but their "
              "'optimizer' settings differ; make them the same",
              std::ranges::find(nodes, node.weights, &TrainedNode::weights)->path(),
              node.path(),
              model->name));
    }
  }
}

}  // namespace redraft
