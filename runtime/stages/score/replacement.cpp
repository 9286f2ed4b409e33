#include "stages/score/replacement.hpp"

#include <fmt/format.h>

#include "base/fields.hpp"

namespace redraft {

namespace {

using NodeIndexes = std::set<size_t>;
using VisitModel = std::function<void(const Node&, const std::string& path)>;

void for_each_model_within(const Node& node, const std::string& path, const VisitModel& visit) {
  if (node.model != nullptr) {
    visit(node, path);
    return;
  }
  for_each_model_node(*node.graph, [&](const Node& inner, const std::string& inner_path) {
    visit(inner, path + "." + inner_path);
  });
}

/// Adds the node that `reference` reads, and all that it reads in turn.
void add_upstream(const Graph& graph, const Reference& reference, NodeIndexes& nodes) {
  reference.for_each_leaf([&](const Reference& leaf) {
    if (leaf.kind == Reference::Kind::node && nodes.insert(leaf.node).second) {
      graph.nodes[leaf.node].for_each_reference(
          [&](const Reference& earlier) { add_upstream(graph, earlier, nodes); });
    }
  });
}

/// The outputs of the node's graph that decide which of its calls are made, and which one counts.
std::vector<Reference> steering_outputs(const Node& node) {
  std::vector<Setting> names = node.repeat ? node.repeat->carry : std::vector<Setting>();
  for (const auto& name : {node.select, node.repeat ? node.repeat->until : std::nullopt}) {
    if (name) {
      names.push_back(*name);
    }
  }
  const std::vector<std::string>& ports = node.graph->output_names;
  std::vector<Reference> outputs;
  for (const Setting& name : names) {
    const auto port = std::ranges::find(ports, split_path(name.text()).front());
    if (port != ports.end()) {  // `rounds` is none of them.
      outputs.push_back(node.graph->outputs[port - ports.begin()]);
    }
  }
  return outputs;
}

void add_replayed(
    const Graph& graph,
    const std::string& prefix,
    std::span<const Reference> steering,
    const NodePaths& makers,
    NodePaths& replayed) {
  NodeIndexes whole;
  const auto add = [&](const Reference& reference) { add_upstream(graph, reference, whole); };
  std::ranges::for_each(steering, add);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const std::string path = prefix + node.name;
    if (std::ranges::none_of(makers, [&](const auto& maker) { return is_within(maker, path); })) {
      continue;
    }
    node.for_each_reference(add);
    if (makers.contains(path)) {
      whole.insert(index);
    } else {
      add_replayed(*node.graph, path + ".", steering_outputs(node), makers, replayed);
    }
  }
  for (const size_t index : whole) {
    const Node& node = graph.nodes[index];
    for_each_model_within(node, prefix + node.name, [&](const Node&, const std::string& path) {
      replayed.insert(path);
    });
  }
}

bool makes_outputs(const Node& node, const std::set<std::string>& tested) {
  bool makes = false;
  for_each_model_within(node, node.name, [&](const Node& inner, const std::string& path) {
    const std::string& role = inner.model->component().role;
    makes = makes || tested.contains(path) || role == "thinker" || role == "editor";
  });
  return makes;
}

/// The nodes that still run: those that feed none of the layout's, and whatever those read.
NodeIndexes nodes_left(
    const Graph& graph,
    const OutputLayout& layout,
    std::span<const Reference> wanted,
    const std::set<std::string>& tested) {
  NodeIndexes stored;
  NodeIndexes upstream;
  for (const StoredPort& port : layout) {
    stored.insert(port.port.node);
    add_upstream(graph, port.port, upstream);
  }

  NodeIndexes left;
  const std::function<void(const Reference&)> keep = [&](const Reference& leaf) {
    const auto gives_it = [&](const StoredPort& port) {
      return is_within(leaf.text, port.port.text);
    };
    if (leaf.kind != Reference::Kind::node || std::ranges::any_of(layout, gives_it)) {
      return;
    }
    const Node& node = graph.nodes[leaf.node];
    // A new trace would not be the one that the stored picture came from.
    if (stored.contains(leaf.node) ||
        (upstream.contains(leaf.node) && makes_outputs(node, tested))) {
      throw UsageError(
          leaf.where,
          fmt::format(
              R"('{0}' is not run when outputs are scored, so the stage's 'outputs' must say )"
              R"(where {0}.{1} is: "{0}.{1}" = {{ file = ..., optional = true }})",
              node.name,
              leaf.path.front()));
    }
    if (left.insert(leaf.node).second) {
      node.for_each_reference(keep);
    }
  };
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!upstream.contains(index) && left.insert(index).second) {
      graph.nodes[index].for_each_reference(keep);
    }
  }
  for (const Reference& reference : wanted) {
    reference.for_each_leaf(keep);
  }
  return left;
}

}  // namespace

NodePaths with_all_that_feeds(const Graph& graph, const NodePaths& makers) {
  NodePaths replayed;
  add_replayed(graph, "", {}, makers, replayed);
  return replayed;
}

CutGraph::CutGraph(
    const Graph& whole,
    const OutputLayout& layout,
    std::span<const Reference> wanted,
    const std::set<std::string>& tested)
    : graph_{whole.name, whole.where, whole.nodes} {
  graph_.reads = whole.reads;
  const NodeIndexes left = nodes_left(whole, layout, wanted, tested);
  for (size_t index = 0; index < whole.nodes.size(); ++index) {
    if (!left.contains(index)) {
      replace(index, layout);
    }
  }
  graph_.levels = order_in_levels(graph_.nodes);
}

void CutGraph::replace(size_t index, const OutputLayout& layout) {
  Node& node = graph_.nodes[index];
  ComponentSpec& component = components_.emplace_back("outputs", "tool");
  for (const StoredPort& stored : layout) {
    if (stored.port.node == index) {
      component.outputs.push_back({stored.port.path.front(), stored.type});
    }
  }
  Node plain{node.name, node.where, &models_.emplace_back(node.name, Choice{&plugin_, &component})};

  // An item for which the node would have been skipped needs no file.
  const auto on_the_item = [](const std::optional<Reference>& condition) {
    return condition && condition->kind != Reference::Kind::node ? condition : std::nullopt;
  };
  plain.when = component.outputs.empty() ? Reference{.constant = false} : on_the_item(node.when);
  plain.unless = component.outputs.empty() ? std::nullopt : on_the_item(node.unless);
  node = std::move(plain);
  replaced_.insert(node.name);
}

}  // namespace redraft
