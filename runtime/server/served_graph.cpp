#include "server/served_graph.hpp"

#include <fmt/format.h>

#include "graph/scale.hpp"

namespace redraft::server {

namespace {

bool is_whole_field(const Reference& reference) {
  return reference.kind == Reference::Kind::item && reference.path.size() == 1;
}

/// Notes that `wanted` takes its value from there.
void note_use(std::vector<Port>& fields, const Reference& from, const Port& wanted) {
  for (const Reference& element : from.elements) {
    const bool splices = wanted.type == Type("list<image>");
    note_use(fields, element, {.type = splices ? wanted.type : wanted.type.element()});
  }
  if (is_whole_field(from)) {
    Port& field = *find_named(fields, from.path.front());
    if (wanted.is_path || (field.type.is_any() && !field.is_path)) {
      field.type = wanted.type;
      field.is_path = wanted.is_path;
      field.help = wanted.help;
    }
  }
}

/// A port that may take a path is given the file's bytes, and straight from the request: text from
/// anywhere else could have been chosen by the caller.
Port without_paths(const Node& node, const Input& input, Port port) {
  const bool is_carried = node.repeat && find_named(node.repeat->carry, port.name) != nullptr;
  const bool is_constant = input.from.kind == Reference::Kind::constant;
  const bool takes_bytes = node.graph != nullptr || port.type.accepts(Type("bytes"));
  if (is_carried || !(is_constant || (takes_bytes && is_whole_field(input.from)))) {
    throw UsageError(
        node.where,
        fmt::format(
            "the node '{}' opens the file that '{}' names, so a request could make it read any; "
            "give it the file's bytes from a field of the item, or leave this graph out with "
            "--graph",
            node.name,
            port.name));
  }
  if (node.graph == nullptr) {
    port.type = Type("bytes");
    port.help = "A file, as a data: URL.";
  }
  return port;
}

std::vector<Port> typed_fields(const Graph& graph) {
  std::vector<Port> fields = graph.reads;
  for (const Node& node : graph.nodes) {
    const std::vector<Port> inner =
        node.graph != nullptr ? typed_fields(*node.graph) : std::vector<Port>();
    for (const Input& input : node.inputs) {
      Port port = node.graph != nullptr ? *find_named(inner, input.port.name) : input.port;
      if (port.is_path) {
        port = without_paths(node, input, port);
      }
      port.type = input.each ? port.type.list_of() : port.type;
      note_use(fields, input.from, port);
    }
    for (const auto& condition : {node.when, node.unless}) {
      note_use(fields, condition.value_or(Reference()), {.type = Type("bool")});
    }
  }
  return fields;
}

Record only_traceback(const Lane& /*lane*/, const Result& result) {
  return result.ok() ? Record() : Record{{"traceback", result.output["traceback"]}};
}

}  // namespace

ServedGraph::ServedGraph(const Graph& graph, const Stage* like)
    : Stage(graph, like),
      fields_(typed_fields(graph)),
      window_size_(
          devices().empty() && has_remote_models() ? 1 : table().integer_or("batch", usual_batch)) {
  const GraphTypes types(graph, {.known = fields_, .open = true, .are_cells = true});
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const Port& port : types.outputs_of(node)) {
      outputs_.push_back({graph.nodes[node].name, port});
      wanted_.push_back({.kind = Reference::Kind::node, .node = node, .path = {port.name}});
    }
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    outputs_.push_back({"out", {graph.output_names[i], types.type_of(graph.outputs[i])}});
    wanted_.push_back(graph.outputs[i]);
  }
}

Value ServedGraph::lowest_at(size_t output, std::span<const std::string> path) const {
  Value scale = GraphScales(graph()).of(wanted_[output]);
  for (const std::string& field : path) {
    scale = field_scale(scale, field);
  }
  return bottom_of(scale);
}

int64_t ServedGraph::most_windows() const {
  return has_remote_models() ? 2 * concurrency() : std::max<int64_t>(std::ssize(devices()), 1);
}

std::vector<Phase> ServedGraph::phases() const {
  return graph_phases(static_cast<int64_t>(window_size_), 1);
}

void ServedGraph::load(Session& session) {
  Stage::load(session);
  scheduler_.emplace(scheduler_for(session)).keep = only_traceback;
}

Task<std::vector<LaneResult>> ServedGraph::run_window(const std::vector<Lane>& lanes) const {
  return scheduler_->run(graph(), lanes, wanted_);
}

}  // namespace redraft::server
