#include "stages/train/dependence.hpp"

#include <ranges>

#include "graph/attribution.hpp"

namespace redraft {

namespace {

void add_all(std::set<std::string>& paths, const std::set<std::string>& more) {
  paths.insert(more.begin(), more.end());
}

bool share_one(const std::set<std::string>& one, const std::set<std::string>& other) {
  return std::ranges::any_of(one, [&](const std::string& path) { return other.contains(path); });
}

/// Those behind the outputs that choose a sample, or decide the next round.
std::set<std::string> nodes_that_steer(
    const Node& node, const std::map<std::string, Dependence>& outputs) {
  std::vector<std::optional<Setting>> ports{node.select};
  if (node.repeat) {
    ports.push_back(node.repeat->until);
    ports.insert(ports.end(), node.repeat->carry.begin(), node.repeat->carry.end());
  }
  std::set<std::string> nodes;
  for (const std::optional<Setting>& port : ports) {
    const auto output = port ? outputs.find(split_path(port->text()).front()) : outputs.end();
    if (output != outputs.end()) {
      add_all(nodes, output->second.nodes);
    }
  }
  return nodes;
}

Dependence output_of_model(
    const Node& node,
    const std::string& path,
    const Port& port,
    const std::map<std::string, Dependence>& inputs) {
  const ComponentSpec& component = node.model->component();
  Dependence output;
  if (!is_plain_tool(component)) {
    output.nodes.insert(path);
  }
  bool takes_data = false;
  for (const Input& input : node.inputs) {
    const Dependence& own = inputs.at(input.port.name);
    add_all(output.nodes, own.nodes);
    add_all(output.opinions, own.opinions);
    const bool is_constant = input.from.kind == Reference::Kind::constant;
    takes_data = takes_data || (!input.may_be_absent() && !is_constant && own.nodes.empty());
  }
  const std::string& role = component.role;
  if (takes_data || !is_plain_tool(component)) {
    output.opinions.clear();
  }
  if ((role == "judge" || role == "verifier" || role == "reward") && port.type != Type("text")) {
    output.opinions.insert(path);
  }
  return output;
}

}  // namespace

/// A lone sample has no siblings.
Axis Axis::of_samples(const Node& node, const std::string& path) {
  return node.samples > 1 ? Axis{.samples = {path}} : Axis{.each = {path}};
}

bool Axis::meets(const Axis& other) const {
  return share_one(samples, other.samples) || share_one(each, other.each);
}

DependenceWalk::DependenceWalk(const Graph& graph) : nodes_(walk(graph, "", {})) {}

Dependence DependenceWalk::trace(
    const Reference& reference, const std::vector<ByPort>& nodes, const ByPort& item) {
  Dependence all;
  reference.for_each_leaf([&](const Reference& leaf) {
    const ByPort& ports = leaf.kind == Reference::Kind::node ? nodes[leaf.node] : item;
    if (const auto own = ports.find(leaf.path.front()); own != ports.end()) {
      add_all(all.nodes, own->second.nodes);
      add_all(all.opinions, own->second.opinions);
      all.axes = &leaf == &reference ? own->second.axes : std::vector<Axis>();
    }
  });
  return all;
}

/// The outputs of one call of the node's callee.
DependenceWalk::ByPort DependenceWalk::call(
    const Node& node, const std::string& path, const ByPort& inputs) {
  ByPort outputs;
  if (node.model != nullptr) {
    for (const Port& port : node.model->component().outputs) {
      outputs[port.name] = output_of_model(node, path, port, inputs);
    }
    return outputs;
  }
  const std::vector<ByPort> inner = walk(*node.graph, path + ".", inputs);
  for (size_t i = 0; i < node.graph->outputs.size(); ++i) {
    outputs[node.graph->output_names[i]] = trace(node.graph->outputs[i], inner, inputs);
  }
  return called_[path] = outputs;
}

std::vector<DependenceWalk::ByPort> DependenceWalk::walk(
    const Graph& graph, const std::string& prefix, const ByPort& item) {
  std::vector<ByPort> nodes(graph.nodes.size());
  for (const size_t index : graph.levels | std::views::join) {
    const Node& node = graph.nodes[index];
    const std::string path = prefix + node.name;
    ByPort inputs;
    for (const Input& input : node.inputs) {
      std::vector<Axis>& axes = (inputs[input.port.name] = trace(input.from, nodes, item)).axes;
      if (input.each && axes.empty()) {
        each_[path].each.insert(prefix + input.from.text);
      } else if (input.each) {
        add_all(each_[path].samples, axes.front().samples);
        add_all(each_[path].each, axes.front().each);
        axes.erase(axes.begin());
      }
    }
    ByPort& outputs = nodes[index] = call(node, path, inputs);

    if (node.repeat) {
      outputs.try_emplace("rounds");
    }
    std::set<std::string> steering = nodes_that_steer(node, outputs);
    for (const auto& condition : {node.when, node.unless}) {
      if (condition) {
        add_all(steering, trace(*condition, nodes, item).nodes);
      }
    }
    for (Dependence& output : outputs | std::views::values) {
      add_all(output.nodes, steering);
      if (node.keeps_all_samples()) {
        output.axes.insert(output.axes.begin(), Axis::of_samples(node, path));
      }
      if (node.each) {
        output.axes.insert(output.axes.begin(), each_[path]);
      }
    }
  }
  return nodes;
}

}  // namespace redraft
