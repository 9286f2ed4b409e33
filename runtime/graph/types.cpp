#include "graph/types.hpp"

#include <fmt/format.h>

#include <redraft/cxx/suggest.hpp>

namespace redraft {

namespace {

std::string binding_advice(const std::string& input, const std::vector<Port>& fields) {
  std::string sources;
  for (const Port& field : fields) {
    sources += fmt::format(R"("item.{}", )", field.name);
  }
  return fmt::format(
      R"(; set the node's in.{} to {}"NODE.PORT" or {{ value = ... }})", input, sources);
}

/// `lacks` starts the message for a missing port, as in "the node 'draw' has no output".
Type type_at(
    const std::vector<Port>& ports,
    const std::vector<std::string>& path,
    const Location& where,
    const std::string& lacks) {
  const std::string name = path.empty() ? "" : path.front();
  const Port* port = find_named(ports, name);
  if (port == nullptr) {
    const std::string hint = rd::did_you_mean(name, names_of(ports));
    throw UsageError(where, fmt::format("{} '{}'{}", lacks, name, hint));
  }
  if (path.size() > 1 && !port->type.may_have_fields()) {
    throw UsageError(
        where,
        fmt::format("'{}' is {}, so it has no field '{}'", name, port->type.name(), path[1]));
  }
  return path.size() > 1 ? Type() : port->type;
}

void expect_type(
    const Type& wanted,
    const Type& given,
    const Location& where,
    std::string_view user,
    std::string_view source,
    std::string_view advice = "") {
  if (!wanted.accepts(given)) {
    throw UsageError(
        where,
        fmt::format(
            "{} takes {}, but {} is {}{}", user, wanted.name(), source, given.name(), advice));
  }
}

/// Checks the field of a record whose fields the model's options name, as a judge's dimensions do.
void check_field(const Node& node, const std::vector<std::string>& path, const Location& where) {
  if (node.model == nullptr || path.size() < 2) {
    return;
  }
  const std::vector<std::string> fields =
      output_fields(node.model->component().options, node.model->choice.options, path[0]);
  if (!fields.empty() && std::ranges::find(fields, path[1]) == fields.end()) {
    const std::string hint = rd::did_you_mean(path[1], fields);
    throw UsageError(
        where, fmt::format("{}.{} has no field '{}'{}", node.name, path[0], path[1], hint));
  }
}

/// The type of the node's own output that a modifier names.
Type own_output(
    const Node& node, const std::vector<Port>& outputs, const Setting& name, const Type& wanted) {
  const std::string lacks = fmt::format("the node '{}' has no output", node.name);
  const Type type = type_at(outputs, split_path(name.text()), name.where, lacks);
  check_field(node, split_path(name.text()), name.where);
  expect_type(wanted, type, name.where, "'" + name.name + "'", name.text());
  return type;
}

std::vector<Port> callee_outputs(const Node& node, const ItemFields& passed) {
  if (node.model != nullptr) {
    return node.model->component().outputs;
  }
  const GraphTypes inner(*node.graph, passed);
  std::vector<Port> outputs;
  outputs.reserve(node.graph->outputs.size());
  for (size_t i = 0; i < node.graph->outputs.size(); ++i) {
    outputs.push_back({node.graph->output_names[i], inner.type_of(node.graph->outputs[i])});
  }
  return outputs;
}

/// Checks the rounds after the first, whose inputs are the carried outputs.
void check_repeat(const Node& node, ItemFields passed, const std::vector<Port>& outputs) {
  if (node.repeat->until) {
    own_output(node, outputs, *node.repeat->until, Type("bool"));
  }
  for (const Setting& carried : node.repeat->carry) {
    const auto is_carried = [&](const Input& input) { return input.port.name == carried.name; };
    const Type wanted = std::ranges::find_if(node.inputs, is_carried)->port.type;
    find_named(passed.known, carried.name)->type = own_output(node, outputs, carried, wanted);
  }
  callee_outputs(node, passed);
}

}  // namespace

GraphTypes::GraphTypes(const Graph& graph, ItemFields item)
    : graph_(graph), item_(std::move(item)), outputs_(graph.nodes.size()) {
  for (const std::vector<size_t>& level : graph.levels) {
    for (const size_t node : level) {
      outputs_[node] = check_node(graph.nodes[node]);
    }
  }
  for (const Reference& output : graph.outputs) {
    type_of(output);
  }
}

Type GraphTypes::type_of(const Reference& reference) const {
  switch (reference.kind) {
    case Reference::Kind::constant:
      return Type::of(reference.constant);
    case Reference::Kind::list:
      reference.for_each_leaf([this](const Reference& leaf) { type_of(leaf); });
      return Type().list_of();
    case Reference::Kind::node: {
      const std::string lacks =
          "the node '" + graph_.nodes[reference.node].name + "' has no output";
      check_field(graph_.nodes[reference.node], reference.path, reference.where);
      return type_at(outputs_[reference.node], reference.path, reference.where, lacks);
    }
    default:
      if (item_.open && find_named(item_.known, reference.path.front()) == nullptr) {
        return {};
      }
      return type_at(item_.known, reference.path, reference.where, item_.origin + " has no field");
  }
}

void GraphTypes::expect(
    const Reference& reference,
    const Type& wanted,
    std::string_view user,
    const std::string& port) const {
  const Type given = type_of(reference);
  const bool is_cell = item_.are_cells && reference.kind == Reference::Kind::item;
  if (!is_cell || wanted != Type("text") || !Type("number").accepts(given)) {
    expect_type(
        wanted, given, reference.where, user, reference.text, advice_on(reference, wanted, port));
  }
  const bool splices = wanted == Type("list<image>");
  for (const Reference& element : reference.elements) {
    expect(element, splices ? wanted : wanted.element(), user);
  }
}

std::string GraphTypes::advice_on(const std::string& field) const {
  const Value& line = item_.advice[field];
  return line.is_null() ? "" : fmt::format("; add {} to {}", line.text(), item_.origin);
}

std::string GraphTypes::advice_on(
    const Reference& reference, const Type& wanted, const std::string& port) const {
  if (reference.kind == Reference::Kind::item) {
    return advice_on(reference.path.front());
  }
  if (reference.kind != Reference::Kind::node || port.empty() ||
      !graph_.nodes[reference.node].gives_lists() ||
      !wanted.accepts(type_of(reference).element())) {
    return "";
  }
  const Node& giver = graph_.nodes[reference.node];
  return fmt::format(
      R"(, since '{}' has '{}'; add each = "{}" to run on every element)",
      giver.name,
      giver.each ? "each" : "samples",
      port);
}

/// The type that the callee is given; nothing when an optional input has no field to take.
std::optional<Type> GraphTypes::check_input(const Node& node, const Input& input) const {
  const std::string& name = input.port.name;
  if (input.implicit && !item_.open && find_named(item_.known, name) == nullptr) {
    if (input.port.optional && !input.each) {
      return std::nullopt;
    }
    throw UsageError(
        node.where,
        fmt::format(
            "the node '{}' needs '{}', but {} has no such field{}",
            node.name,
            name,
            item_.origin,
            item_.advice[name].is_null() ? binding_advice(name, item_.known) : advice_on(name)));
  }
  expect(
      input.from,
      input.type(),
      fmt::format("the input '{}' of the node '{}'", name, node.name),
      name);
  return input.each ? type_of(input.from).element() : type_of(input.from);
}

std::vector<Port> GraphTypes::check_node(const Node& node) const {
  for (const auto* condition : {&node.when, &node.unless}) {
    if (*condition) {
      expect(**condition, Type("bool"), "a condition");
    }
  }
  ItemFields passed{
      .origin = fmt::format("what the node '{}' passes", node.name),
      .are_cells = item_.are_cells && node.reads_only_the_item()};
  for (const Input& input : node.inputs) {
    const std::optional<Type> type = check_input(node, input);
    if (type || node.carries(input)) {
      passed.known.push_back({input.port.name, type.value_or(Type())});
    }
  }

  std::vector<Port> outputs = callee_outputs(node, passed);
  if (node.repeat) {
    check_repeat(node, passed, outputs);
    outputs.push_back({"rounds", Type("integer")});
  }
  if (!node.versus.empty()) {
    outputs = {{std::string(preference_port), Type("real")}};
  }
  if (node.select) {
    own_output(node, outputs, *node.select, Type("number"));
  }
  for (Port& output : outputs) {
    output.type = node.keeps_all_samples() ? output.type.list_of() : output.type;
    output.type = node.each ? output.type.list_of() : output.type;
  }
  return outputs;
}

}  // namespace redraft
