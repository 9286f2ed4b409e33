#include "graph/graph.hpp"

#include <ranges>

namespace redraft {

void Reference::for_each_leaf(const std::function<void(const Reference&)>& visit) const {
  if (kind == Kind::item || kind == Kind::node) {
    visit(*this);
  }
  for (const Reference& element : elements) {
    element.for_each_leaf(visit);
  }
}

void Node::for_each_reference(const std::function<void(const Reference&)>& visit) const {
  for (const Input& input : inputs) {
    input.from.for_each_leaf(visit);
  }
  for (const auto* condition : {&when, &unless}) {
    if (*condition) {
      (*condition)->for_each_leaf(visit);
    }
  }
}

bool Node::reads_only_the_item() const {
  bool only = true;
  for_each_reference(
      [&](const Reference& reference) { only = only && reference.kind == Reference::Kind::item; });
  return only;
}

const Reference* Graph::output(std::string_view port) const {
  const auto found = std::ranges::find(output_names, port);
  return found != output_names.end() ? &outputs[found - output_names.begin()] : nullptr;
}

void for_each_model_node(
    const Graph& graph, const std::function<void(const Node&, const std::string& path)>& visit) {
  for (const Node& node : graph.nodes) {
    if (node.model != nullptr) {
      visit(node, node.name);
    } else {
      for_each_model_node(*node.graph, [&](const Node& inner, const std::string& path) {
        visit(inner, node.name + "." + path);
      });
    }
  }
}

std::vector<const Node*> nodes_along(const Graph& graph, std::string_view path) {
  std::vector<const Node*> nodes;
  for (const std::string& name : split_path(path)) {
    nodes.push_back(find_named((nodes.empty() ? graph : *nodes.back()->graph).nodes, name));
  }
  return nodes;
}

std::vector<std::string> split_path(std::string_view text) {
  std::vector<std::string> path;
  for (const auto part : std::views::split(text, '.')) {
    path.emplace_back(part.begin(), part.end());
  }
  return path;
}

const Value& follow(const Record& record, const std::vector<std::string>& path) {
  static const Value missing;
  const Value* value = &record[path.front()];
  for (const std::string& field : path | std::views::drop(1)) {
    value = value->kind() == RD_RECORD ? &(*value)[field] : &missing;
  }
  return *value;
}

}  // namespace redraft
