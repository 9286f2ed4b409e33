#include "stages/ancestry.hpp"

#include <ranges>

#include "graph/attribution.hpp"

namespace redraft {

namespace {

/// As a mean does, whose scale is that of its inputs.
bool passes_scores_on(const ComponentSpec& component) {
  return is_plain_tool(component) && std::ranges::any_of(component.outputs, [&](const Port& port) {
           if (port.scale.kind() != RD_TEXT) {
             return false;
           }
           const Option* option = find_named(component.options, port.scale.text());
           return option == nullptr || option->names_inputs;
         });
}

void add_tool(const ComponentSpec& component, bool takes_key, Ancestry& all) {
  const bool marks = takes_key || component.role == "reward";
  all.is_marked = all.is_marked || (marks && all.has_models());
  const bool compares = marks || (gives_a_mark(component) && !passes_scores_on(component));
  all.is_compared = all.is_compared || (compares && all.has_models());
  all.is_score = all.is_score || compares;
}

}  // namespace

Ancestry& Ancestry::operator+=(const Ancestry& other) {
  makers.insert(other.makers.begin(), other.makers.end());
  others.insert(other.others.begin(), other.others.end());
  fields.insert(other.fields.begin(), other.fields.end());
  has_data = has_data || other.has_data;
  is_marked = is_marked || other.is_marked;
  is_compared = is_compared || other.is_compared;
  is_score = is_score || other.is_score;
  lists.insert(other.lists.begin(), other.lists.end());
  lists_on_its_scale.insert(other.lists_on_its_scale.begin(), other.lists_on_its_scale.end());
  return *this;
}

std::vector<Ancestry> AncestryWalk::of(
    const Graph& graph,
    std::span<const Reference> wanted,
    const std::string& prefix,
    const ByPort* passed) {
  std::vector<ByPort> outputs(graph.nodes.size());
  const auto trace = [&](const Reference& reference) {
    Ancestry all;
    reference.for_each_leaf([&](const Reference& leaf) {
      const std::string& name = leaf.path.front();
      if (leaf.kind == Reference::Kind::node) {
        all += outputs[leaf.node][name];
      } else {
        all += passed != nullptr ? passed->at(name) : Ancestry{.fields = {name}, .has_data = true};
      }
    });
    return all;
  };
  for (const size_t index : graph.levels | std::views::join) {
    const Node& node = graph.nodes[index];
    ByPort inputs;
    for (const Input& input : node.inputs) {
      inputs[input.port.name] = trace(input.from);
    }
    const std::string path = prefix + node.name;
    outputs[index] =
        node.model != nullptr ? of_model(node, path, inputs) : of_graph(node, path, inputs);
    if (node.gives_lists()) {
      for (auto& [port, output] : outputs[index]) {
        lists_of_scores_.emplace(path, port);
        output.lists.emplace(path, port);
        output.lists_on_its_scale.emplace(path, port);
      }
    }
  }
  std::vector<Ancestry> found;
  std::ranges::transform(wanted, std::back_inserter(found), trace);
  return found;
}

bool AncestryWalk::form_a_chain(const Paths& makers) const {
  const auto feeds = [this](const std::string& one, const std::string& other) {
    return makers_before_.contains(other) && makers_before_.at(other).contains(one);
  };
  return std::ranges::all_of(makers, [&](const std::string& one) {
    return std::ranges::all_of(makers, [&](const std::string& other) {
      return one == other || feeds(one, other) || feeds(other, one);
    });
  });
}

void AncestryWalk::take_for_answers(const Ancestry& value) {
  std::erase_if(lists_of_scores_, [&](const auto& list) { return value.lists.contains(list); });
}

void AncestryWalk::add_model(
    const ComponentSpec& component, const std::string& path, Ancestry& all) {
  if (component.role == "thinker" || component.role == "editor") {
    const auto rewrites = [this](const std::string& other) { return answers_the_prompt(other); };
    std::ranges::copy_if(all.others, std::inserter(all.makers, all.makers.end()), rewrites);
    makers_before_[path] = all.makers;
    all.makers.insert(path);
    all.is_score = false;
    return;
  }
  const bool can_reply = component.prompted || component.trainable || component.role == "chat";
  if (can_reply && component.role != "judge" && component.role != "reward") {
    repliers_.insert(path);
    if (component.role != "verifier" && !all.has_models() && all.fields == Paths{"prompt"}) {
      answerers_.insert(path);
    }
  }
  all.others.insert(path);
  all.is_score = !tested_.contains(path);
}

AncestryWalk::ByPort AncestryWalk::of_model(
    const Node& node, const std::string& path, const ByPort& inputs) {
  const ComponentSpec& component = node.model->component();
  const bool is_tool = is_plain_tool(component);
  Ancestry all;
  bool takes_key = false;
  for (const Input& input : node.inputs) {
    Ancestry own = inputs.at(input.port.name);
    takes_key = takes_key || (own.has_data && !own.has_models() && !input.may_be_absent());
    if (input.may_be_absent() && !own.has_models()) {
      own.fields.clear();
    }
    if (input.port.name == "references" && !is_tool) {
      own.others.merge(own.makers);
      own.makers.clear();
    }
    all += own;
  }

  if (!passes_scores_on(component)) {
    for (const Ancestry& own : inputs | std::views::values) {
      if ((takes_key && is_tool) || !own.is_score) {
        take_for_answers(own);
      }
    }
  }
  if (is_tool) {
    add_tool(component, takes_key, all);
  }
  if (!is_tool || component.role == "thinker" || component.role == "editor") {
    add_model(component, path, all);
  }

  ByPort outputs{{"rounds", all}};
  for (const Port& port : component.outputs) {
    const bool keeps_scale = port.scale.kind() == RD_TEXT && inputs.contains(port.scale.text());
    outputs[port.name] = all;
    outputs[port.name].lists_on_its_scale =
        keeps_scale ? inputs.at(port.scale.text()).lists_on_its_scale : Ancestry::Ports();
  }
  return outputs;
}

AncestryWalk::ByPort AncestryWalk::of_graph(
    const Node& node, const std::string& path, const ByPort& inputs) {
  const std::vector<Ancestry> inner = of(*node.graph, node.graph->outputs, path + ".", &inputs);
  Ancestry all;
  for (const Ancestry& output : inner) {
    all += output;
  }
  ByPort outputs{{"rounds", all}};
  for (size_t i = 0; i < inner.size(); ++i) {
    const bool steers = node.select || node.repeat;  // One output then decides the others.
    outputs[node.graph->output_names[i]] = steers ? all : inner[i];
  }
  return outputs;
}

}  // namespace redraft
