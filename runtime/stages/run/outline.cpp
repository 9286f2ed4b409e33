#include "stages/run/outline.hpp"

namespace redraft {

namespace {

/// {name, text, from}, where `from` lists the nodes that it reads, with "item" for the item.
Record outline_wire(const std::string& name, const Reference& reference, const Graph& graph) {
  List from;
  reference.for_each_leaf([&](const Reference& leaf) {
    from.emplace_back(leaf.kind == Reference::Kind::node ? graph.nodes[leaf.node].name : "item");
  });
  return {{"name", name}, {"text", reference.text}, {"from", std::move(from)}};
}

Record outline_node(const Node& node, const Graph& graph) {
  List inputs;
  for (const Input& input : node.inputs) {
    if (!input.may_be_absent()) {
      inputs.emplace_back(outline_wire(input.port.name, input.from, graph));
    }
  }
  for (const auto& [name, condition] : {std::pair("when", node.when), {"unless", node.unless}}) {
    if (condition) {
      inputs.emplace_back(outline_wire(name, *condition, graph));
    }
  }
  Record record{
      {"name", node.name},
      {"inputs", std::move(inputs)},
      {"each", node.each},
      {"samples", node.samples},
      {"select", node.select ? node.select->value() : Value()},
      {"rounds", node.repeat ? node.repeat->max : 0},
      {"until", node.repeat && node.repeat->until ? node.repeat->until->value() : Value()}};
  if (node.graph != nullptr) {
    record.set("graph", node.graph->name);
  } else {
    record.set("model", node.model->name);
    record.set("use", node.model->choice.use());
    record.set("role", node.model->component().role);
  }
  return record;
}

Record outline_graph(const Graph& graph) {
  List levels;
  for (const std::vector<size_t>& level : graph.levels) {
    List nodes;
    for (const size_t index : level) {
      nodes.emplace_back(outline_node(graph.nodes[index], graph));
    }
    levels.emplace_back(std::move(nodes));
  }
  List outputs;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    outputs.emplace_back(outline_wire(graph.output_names[i], graph.outputs[i], graph));
  }
  return {{"levels", std::move(levels)}, {"outputs", std::move(outputs)}};
}

}  // namespace

Record outline(const Stage& stage) {
  List data;
  for (const Stage::Source& source : stage.sources()) {
    data.emplace_back(source.dataset->name);
  }
  return {
      {"name", stage.name()},
      {"kind", stage.table().at("kind").text()},
      {"graph", stage.graph().name},
      {"data", std::move(data)},
      {"tested", List(stage.tested().begin(), stage.tested().end())},
      {"scales", stage.scales()},
      {"about", stage.describe()}};
}

Record outline(const Experiment& experiment) {
  List stages;
  for (const auto& stage : experiment.stages) {
    stages.emplace_back(outline(*stage));
  }
  Record graphs;
  for (const Graph& graph : experiment.graphs) {
    graphs.set(graph.name, outline_graph(graph));
  }
  Record backends;
  for (const ModelSpec& model : experiment.models) {
    if (model.backend != nullptr) {
      backends.set(model.name, model.backend->name);
    }
  }
  return {
      {"stages", std::move(stages)},
      {"graphs", std::move(graphs)},
      {"backends", std::move(backends)}};
}

}  // namespace redraft
