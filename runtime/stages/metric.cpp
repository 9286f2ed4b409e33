#include "stages/metric.hpp"

#include <fmt/format.h>

#include <cmath>

#include "graph/parse.hpp"

namespace redraft {

namespace {

Type innermost(Type type) {
  while (type.is_list()) {
    type = type.element();
  }
  return type;
}

bool is_score(const Port& port) {
  const std::string type = innermost(port.type).name();
  const bool numeric = type == "bool" || type == "real" || type == "number";
  return port.name == "scores" || (numeric && port.name != "confidence");
}

}  // namespace

bool is_part_of(const std::string& metric, const std::string& whole) {
  return metric.starts_with(whole + ".");
}

void Metric::check(const GraphTypes& types) const {
  for (const Reference& port : ports) {
    const Type type = innermost(types.type_of(port));
    if (!Type("number").accepts(type) && !type.may_have_fields()) {
      throw UsageError(
          port.where,
          fmt::format("a metric takes numbers or bools, but {} is {}", port.text, type.name()));
    }
  }
  if (macro) {
    types.type_of(*macro);
  }
}

std::vector<Metric> parse_metrics(const Setting& table, const Graph& graph) {
  const std::vector<std::string> nodes = names_of(graph.nodes);
  std::vector<Metric> metrics;
  for (const Setting& entry : table.entries()) {
    for (const Setting& other : table.entries()) {
      if (is_part_of(entry.name, other.name)) {
        entry.fail(
            fmt::format(
                "'{}' would read as a part of the metric '{}'; rename one",
                entry.name,
                other.name));
      }
    }
    Metric& metric = metrics.emplace_back(entry.name);
    const Setting* ports = &entry;
    if (entry.shape == Setting::Shape::table) {
      entry.allow_only("a metric", {"ports", "macro"});
      ports = &entry.at("ports");
      if (const Setting* macro = entry.find("macro")) {
        metric.macro = parse_reference(*macro, nodes);
      }
    }
    for (const Setting& port : ports->elements()) {
      metric.ports.push_back(parse_reference(port, nodes));
    }
  }
  return metrics;
}

std::vector<Metric> default_metrics(const Graph& graph) {
  const GraphTypes types(graph, {.open = true});
  std::vector<Metric> metrics;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (const Port& port : types.outputs_of(index)) {
      if (is_score(port)) {
        const std::string name = node.name + "." + port.name;
        metrics.push_back({name, {{Reference::Kind::node, node.where, name, index, {port.name}}}});
      }
    }
  }
  return metrics;
}

FailurePtr check_score(const Reference& port, const Value& value) {
  if (value.is_number() && std::isfinite(value.number())) {
    return nullptr;
  }
  const std::string given =
      value.is_number() ? fmt::to_string(value.number()) : rd::kind_name(value.kind());
  return std::make_shared<Failure>(
      RD_BAD_INPUT, port.text, "a score must be a finite number, but this is " + given);
}

void ItemScores::add(
    const std::string& name, const Reference& port, const Reading& reading, double lowest) {
  if (reading.failure && !reading.failure->tested) {
    leave_out(name);
  } else {
    add_value(name, port, reading.failure ? lowest : reading.value);
  }
}

void ItemScores::add_value(const std::string& name, const Reference& port, const Value& value) {
  if (value.is_null()) {
    return;  // Its node was skipped.
  }
  if (value.kind() == RD_LIST) {
    for (const Value& element : value.list()) {
      add_value(name, port, element);
    }
  } else if (value.kind() == RD_RECORD) {
    for (const auto& [key, field] : value.record()) {
      add_value(fmt::format("{}.{}", name, key), port, field);
    }
  } else if (const FailurePtr failure = check_score(port, value)) {
    fault_ = blame(fault_, failure);
    leave_out(name);
  } else {
    const auto found = std::ranges::find(scores_, name, &std::pair<std::string, List>::first);
    (found != scores_.end() ? *found : scores_.emplace_back(name, List())).second.push_back(value);
  }
}

void ItemScores::leave_out(const std::string& name) {
  if (std::ranges::find(unscored_, Value(name)) == unscored_.end()) {
    unscored_.emplace_back(name);
  }
}

Record ItemScores::scores() const {
  Record record;
  for (const auto& [name, values] : scores_) {
    const auto covers = [&metric = name](const Value& whole) {
      return metric == whole.text() || is_part_of(metric, whole.text());
    };
    if (std::ranges::none_of(unscored_, covers)) {
      record.set(name, values.size() == 1 ? values.front() : values);
    }
  }
  return record;
}

}  // namespace redraft
