#include "graph/parse.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <redraft/cxx/suggest.hpp>

#include "base/console.hpp"
#include "base/json.hpp"
#include "graph/attribution.hpp"

namespace redraft {

namespace {

/// What the user may have meant by text that names no port.
std::string reference_advice(const Setting& setting, const std::vector<std::string>& nodes) {
  const std::string& text = setting.text();
  const std::string constant = fmt::format("{{ value = {} }}", to_json(setting.scalar));
  if (std::ranges::find(nodes, text) != nodes.end()) {
    return fmt::format(R"(write "{}.PORT" for an output of that node)", text);
  }
  if (text.empty() || text.find_first_of(" .\n") != std::string::npos) {
    return "for plain text write " + constant;
  }
  return fmt::format(
      R"(write "item.{}" for the item's field, or {} for plain text)", text, constant);
}

Reference parse_path(const Setting& setting, const std::vector<std::string>& nodes) {
  Reference reference{Reference::Kind::item, setting.where, setting.text()};
  reference.path = split_path(setting.text());
  if (reference.path.size() < 2 || setting.text().find(". ") != std::string::npos) {
    setting.fail(
        fmt::format(
            R"('{}' must name a port, as "node.port" or "item.field" does; {})",
            setting.name,
            reference_advice(setting, nodes)));
  }
  const std::string origin = reference.path.front();
  reference.path.erase(reference.path.begin());
  if (origin != "item") {
    reference.kind = Reference::Kind::node;
    reference.node = std::ranges::find(nodes, origin) - nodes.begin();
    if (reference.node == nodes.size()) {
      std::vector<std::string> origins = nodes;
      origins.emplace_back("item");
      setting.fail(fmt::format("unknown node '{}'{}", origin, rd::did_you_mean(origin, origins)));
    }
  }
  return reference;
}

std::vector<Port> callee_inputs(const Node& node, const Setting& bound) {
  if (node.graph != nullptr) {
    return node.graph->reads;
  }
  const ComponentSpec& component = node.model->component();
  std::vector<Port> ports = component.inputs;
  std::erase_if(ports, [&](const Port& port) {
    return port.name == spellings_port || (component.prompted && port.name == origins_port);
  });
  for (const std::string& name : added_inputs(component.options, node.model->choice.options)) {
    if (find_named(ports, name) == nullptr) {
      ports.push_back({name, component.other_inputs.value_or(Type()), true});
    }
  }
  for (const Setting& entry : bound.entries()) {
    if (component.other_inputs && find_named(ports, entry.name) == nullptr) {
      ports.push_back({entry.name, *component.other_inputs, true});
    }
  }
  return ports;
}

/// A component that takes inputs of any name would otherwise take a mistyped one in silence.
void refuse_near_misses(const Node& node, const Setting& bound) {
  const std::vector<Port>& ports = node.model->component().inputs;
  const std::vector<std::string> declared =
      added_inputs(node.model->component().options, node.model->choice.options);
  for (const Setting& entry : bound.entries()) {
    if (std::ranges::count(declared, entry.name) > 0) {
      continue;
    }
    for (const Port& port : ports) {
      const size_t allowed = port.name.size() >= 6 ? 2 : 1;
      const bool near = rd::edit_distance(entry.name, port.name) <= allowed;
      if (near && find_named(ports, entry.name) == nullptr && bound.find(port.name) == nullptr) {
        entry.fail(
            fmt::format(
                "{} has no input '{}'; did you mean '{}'?",
                node.model->choice.use(),
                entry.name,
                port.name));
      }
    }
  }
}

/// That is right for judging an unchanged input, and otherwise shows a judge each picture twice.
void warn_of_output_as_input(const Node& node) {
  const auto takes_images = [&](std::string_view port, bool implicit) {
    return std::ranges::any_of(node.inputs, [&](const Input& input) {
      return input.port.name == port && input.implicit == implicit &&
             input.from.text == "item.images";
    });
  };
  if (takes_images("output", false) && takes_images("images", true)) {
    console::warn(
        fmt::format(
            R"(the node '{}' gets item.images both as its 'output' and as the request's 'images'; )"
            R"(add images = [] to its 'in', or images = "item.images" if that is meant)",
            node.name));
  }
}

void bind_inputs(Node& node, const Setting& bound, const std::vector<std::string>& nodes) {
  const std::vector<Port> ports = callee_inputs(node, bound);
  const std::string callee =
      node.model != nullptr ? node.model->choice.use() : "the graph '" + node.graph->name + "'";
  bound.allow_only(callee, names_of(ports), "input");
  if (node.model != nullptr) {
    refuse_near_misses(node, bound);
    node.model->choice.check_named_inputs(names_of(ports));
  }
  for (const Port& port : ports) {
    if (const Setting* given = bound.find(port.name)) {
      node.inputs.push_back({port, parse_reference(*given, nodes)});
    } else {
      const Reference field{Reference::Kind::item, node.where, "item." + port.name, 0, {port.name}};
      node.inputs.push_back({port, field, true});
    }
  }
  warn_of_output_as_input(node);
}

Input& named_input(Node& node, const Setting& name) {
  std::vector<std::string> names;
  names.reserve(node.inputs.size());
  for (const Input& input : node.inputs) {
    names.push_back(input.port.name);
  }
  return node.inputs[std::ranges::find(names, name.choice("input", names)) - names.begin()];
}

Repeat parse_repeat(Node& node, const Setting& table) {
  table.allow_only("'repeat'", {"max", "until", "carry"});
  Repeat repeat{table.at("max").integer(), {}, table.table_or_empty("carry").entries()};
  if (const Setting* until = table.find("until")) {
    repeat.until = *until;
  }
  for (const Setting& carried : repeat.carry) {
    named_input(node, {carried.name, carried.where, Setting::Shape::scalar, carried.name});
  }
  return repeat;
}

/// The rival is at first the lane's own value, so that the two are checked alike.
void parse_versus(Node& node, const Setting& table, const Setting& versus) {
  if (node.each || node.samples > 0 || node.repeat || node.model == nullptr) {
    versus.fail("'versus' goes on a model's node that has no 'each', 'samples' or 'repeat'");
  }
  const auto is_rival = [](const Input& input) { return input.port.name == rival_port; };
  const auto rival = std::ranges::find_if(node.inputs, is_rival);
  if (rival == node.inputs.end() ||
      find_named(node.model->component().outputs, preference_port) == nullptr) {
    versus.fail(
        fmt::format(
            "'versus' needs a model with the input '{}' and the output '{}', as prompted/pairwise "
            "has",
            rival_port,
            preference_port));
  }
  if (!rival->implicit) {
    table.at("in").at(rival_port).fail("'versus' fills this input, so leave it unbound");
  }
  const Input& own = named_input(node, versus);
  *rival = {rival->port, own.from};
  node.versus = own.port.name;
}

/// Whether `versus` in it compares the lanes that call it.
bool ranks_its_callers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return !node.versus.empty() ||
           (node.graph != nullptr && node.samples == 0 && ranks_its_callers(*node.graph));
  });
}

void parse_modifiers(Node& node, const Setting& table, const std::vector<std::string>& nodes) {
  if (const Setting* when = table.find("when")) {
    node.when = parse_reference(*when, nodes);
  }
  if (const Setting* unless = table.find("unless")) {
    node.unless = parse_reference(*unless, nodes);
  }
  if (const Setting* each = table.find("each")) {
    for (const Setting& name : each->elements()) {
      named_input(node, name).each = true;
      node.each = true;
    }
  }
  node.samples = table.integer_or("samples", 0, 1, 100'000);
  if (const Setting* select = table.find("select")) {
    if (node.samples == 0) {
      select->fail("'select' picks among samples, so the node needs 'samples' too");
    }
    node.select = *select;
  }
  if (const Setting* repeat = table.find("repeat")) {
    node.repeat = parse_repeat(node, *repeat);
  }
  if (const Setting* seed = table.find("seed")) {
    node.seed_by_group = seed->choice("seed", {"sample", "group"}) == "group";
  }
  node.remembers = table.boolean_or("remember", false);
  if (node.remembers && (node.model == nullptr || !node.model->component().prompted)) {
    table.at("remember")
        .fail(
            "only a prompted model has a conversation to remember; give others what they need by "
            "'carry'");
  }
  if (const Setting* versus = table.find("versus")) {
    parse_versus(node, table, *versus);
  }
  const bool parts_the_group =
      (node.each && node.samples == 0) || (node.repeat && node.repeat->until);
  if (parts_the_group && node.graph != nullptr && ranks_its_callers(*node.graph)) {
    table.fail(
        fmt::format(
            "the graph '{}' ranks samples by 'versus', but 'each' and 'until' keep them from "
            "meeting; make and rank them in one graph that is called with 'samples', or rank after "
            "the loop",
            node.graph->name));
  }
}

void note_read(Graph& graph, const Reference& reference, bool optional) {
  reference.for_each_leaf([&](const Reference& leaf) {
    if (leaf.kind != Reference::Kind::item) {
      return;
    }
    if (Port* known = find_named(graph.reads, leaf.path.front())) {
      known->optional = known->optional && optional;
    } else {
      graph.reads.push_back({leaf.path.front(), Type(), optional});
    }
  });
}

void note_reads(Graph& graph) {
  for (const Node& node : graph.nodes) {
    node.for_each_reference([&](const Reference& leaf) { note_read(graph, leaf, true); });
    for (const Input& input : node.inputs) {
      const bool may_not_run = node.when || node.unless;
      const bool in_list = input.from.kind == Reference::Kind::list;
      note_read(graph, input.from, input.port.optional || may_not_run || in_list);
    }
  }
  for (const Reference& output : graph.outputs) {
    note_read(graph, output, true);
  }
}

void parse_outputs(Graph& graph, const Setting& table, const std::vector<std::string>& nodes) {
  graph.output_names = names_of(table.entries());
  graph.outputs.clear();
  for (const Setting& output : table.entries()) {
    graph.outputs.push_back(parse_reference(output, nodes));
  }
}

/// Parses each graph after the graphs that it calls.
class GraphParser {
 public:
  GraphParser(const Setting& table, const ModelSpecs& models, ConfigErrors& errors)
      : table_(table), models_(models), errors_(errors) {}

  Graphs parse_all() && {
    for (const Setting& entry : table_.entries()) {
      graph(entry, entry.where);
    }
    return std::move(graphs_);
  }

 private:
  /// Null when it cannot be read.
  const Graph* graph(const Setting& table, const Location& called_at) {
    if (std::ranges::find(callers_, table.name) != callers_.end()) {
      throw UsageError(
          called_at,
          fmt::format(
              "these graphs call each other in a cycle: {} -> {}; use 'repeat' for a loop",
              fmt::join(callers_, " -> "),
              table.name));
    }
    if (begun_.insert(table.name).second) {
      callers_.push_back(table.name);
      parse_graph(table);
      callers_.pop_back();
    }
    return find_named(graphs_, table.name);
  }

  void parse_graph(const Setting& table) {
    const ConfigErrors::Part part{"graphs", table.name};
    std::vector<std::string> nodes = names_of(table.children);
    std::erase(nodes, "out");
    Graph parsed{table.name, table.where};
    bool is_whole = errors_.read(part, table, &Setting::entries);
    for (const Setting& entry : is_whole ? table.children : std::vector<Setting>()) {
      is_whole &= errors_.read(part, entry, [&](const Setting& given) {
        if (given.name == "out") {
          parse_outputs(parsed, given, nodes);
        } else {
          parsed.nodes.push_back(parse_node(given, nodes));
        }
      });
    }
    if (is_whole) {
      errors_.read(part, {}, [&](const Setting& /*nothing*/) {
        parsed.levels = order_in_levels(parsed.nodes);
        note_reads(parsed);
        graphs_.push_back(std::move(parsed));
      });
    }
  }

  Node parse_node(const Setting& table, const std::vector<std::string>& nodes) {
    table.allow_only(
        "the node '" + table.name + "'",
        {"model",
         "graph",
         "in",
         "when",
         "unless",
         "each",
         "samples",
         "select",
         "repeat",
         "seed",
         "remember",
         "versus"});
    if (table.name == "item" || table.name.find_first_of(".[") != std::string::npos) {
      table.fail("a node's name cannot be 'item', or hold a '.' or a '['");
    }
    const Setting* model = table.find("model");
    const Setting* callee = table.find("graph");
    if ((model == nullptr) == (callee == nullptr)) {
      table.fail(fmt::format("the node '{}' needs either 'model' or 'graph'", table.name));
    }
    Node node{table.name, table.where};
    if (model != nullptr) {
      node.model = find_named(models_, model->choice("model", names_of(models_)));
    } else {
      const std::string& name = callee->choice("graph", names_of(table_.entries()));
      node.graph = graph(table_.at(name), callee->where);
      if (errors_.is_faulty({"graphs", name})) {
        errors_.mark_faulty({"graphs", callers_.back()});
      }
      if (node.graph == nullptr || node.graph->outputs.empty()) {
        callee->fail(fmt::format("the graph '{}' needs an 'out' table to be called", name));
      }
    }
    bind_inputs(node, table.table_or_empty("in"), nodes);
    parse_modifiers(node, table, nodes);
    return node;
  }

  const Setting& table_;
  const ModelSpecs& models_;
  ConfigErrors& errors_;
  Graphs graphs_;
  std::set<std::string> begun_;
  std::vector<std::string> callers_;
};

}  // namespace

Reference parse_reference(const Setting& setting, const std::vector<std::string>& nodes) {
  if (setting.is_text()) {
    return parse_path(setting.well_formed(), nodes);
  }
  Reference reference{Reference::Kind::constant, setting.where, to_json(setting.value())};
  if (setting.shape == Setting::Shape::list) {
    reference.kind = Reference::Kind::list;
    for (const Setting& element : setting.elements()) {
      reference.elements.push_back(parse_reference(element, nodes));
    }
  } else if (setting.shape == Setting::Shape::table) {
    setting.allow_only("a constant", {"value"});
    reference.constant = setting.at("value").value();
    reference.text = to_json(reference.constant);
  } else {
    reference.constant = setting.scalar;
  }
  return reference;
}

Graphs parse_graphs(const Setting& table, const ModelSpecs& models, ConfigErrors& errors) {
  return GraphParser(table, models, errors).parse_all();
}

}  // namespace redraft
