#include "stages/metric.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/digest.hpp"
#include "base/json.hpp"
#include "graph/parse.hpp"
#include "memory/host_image.hpp"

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

std::pair<double, double> parse_ends(const Setting& setting) {
  const auto ends = setting.elements();
  if (ends.size() != 2 || ends[0].real() >= ends[1].real()) {
    setting.fail_expecting("the lowest score and then the highest, as in [1, 5]");
  }
  return {ends[0].real(), ends[1].real()};
}

Metric::OnFailure parse_on_failure(const Setting& setting) {
  const std::vector<std::string> names{"omit_item", "omit_score", "lowest"};
  const auto found = std::ranges::find(names, setting.choice("value of 'on_failure'", names));
  return static_cast<Metric::OnFailure>(found - names.begin());
}

/// At most how many values the port gives for an item. Infinite where only the run can tell.
double most_values(const Reference& port, const Graph& graph) {
  if (port.kind != Reference::Kind::node) {
    return HUGE_VAL;
  }
  const Node& node = graph.nodes[port.node];
  double most = HUGE_VAL;
  if (node.graph != nullptr) {
    if (const Reference* output = node.graph->output(port.path.front())) {
      most = most_values(*output, *node.graph);
    }
  } else if (const Port* own = find_named(node.model->component().outputs, port.path.front())) {
    const bool is_open = own->type.is_list() || (own->type.may_have_fields() && !is_score(*own));
    most = is_open ? HUGE_VAL : 1;
  }
  if (const auto each = std::ranges::find_if(node.inputs, &Input::each);
      each != node.inputs.end()) {
    most *= most_values(each->from, graph);
  }
  return node.keeps_all_samples() ? most * static_cast<double>(node.samples) : most;
}

int64_t parse_pass_at(
    const Setting& setting, std::span<const Reference> ports, const Graph& graph) {
  double samples = 0;
  for (const Reference& port : ports) {
    samples += most_values(port, graph);
  }
  if (static_cast<double>(setting.integer()) > samples) {
    setting.fail(
        fmt::format(
            "'pass_at' is {}, but an item has {} sample(s); raise the node's 'samples'",
            setting.integer(),
            samples));
  }
  return setting.integer();
}

void check_keys_together(const Setting& entry) {
  const auto has = [&](const char* key) { return entry.find(key) != nullptr; };
  for (const auto& [one, other] :
       {std::pair("truth", "pass_at"),
        {"truth", "macro"},
        {"truth", "percent_of"},
        {"pass_at", "percent_of"}}) {
    if (has(one) && has(other)) {
      entry.at(other).fail(fmt::format("a metric with '{}' cannot have '{}'", one, other));
    }
  }
  if (has("threshold") && !has("truth") && !has("pass_at")) {
    entry.at("threshold").fail("'threshold' needs 'truth' or 'pass_at' beside it");
  }
  if (has("bins") && !has("truth")) {
    entry.at("bins").fail("'bins' needs 'truth' beside it");
  }
}

Metric parse_metric(const Setting& entry, const Graph& graph) {
  constexpr int64_t most_bins = 1000;
  const std::vector<std::string> nodes = names_of(graph.nodes);
  const bool is_table = entry.shape == Setting::Shape::table;
  if (is_table) {
    entry.allow_only(
        "a metric",
        {"ports", "macro", "percent_of", "on_failure", "truth", "threshold", "bins", "pass_at"});
  }
  Metric metric{entry.name};
  for (const Setting& port : (is_table ? entry.at("ports") : entry).elements()) {
    metric.ports.push_back(parse_reference(port, nodes));
  }
  if (!is_table) {
    return metric;
  }
  check_keys_together(entry);
  if (const Setting* macro = entry.find("macro")) {
    metric.macro = parse_reference(*macro, nodes);
  }
  if (const Setting* ends = entry.find("percent_of")) {
    metric.percent_of = parse_ends(*ends);
  }
  if (const Setting* rule = entry.find("on_failure")) {
    metric.on_failure = parse_on_failure(*rule);
  }
  if (const Setting* truth = entry.find("truth")) {
    metric.truth = parse_reference(*truth, nodes);
  }
  if (const Setting* threshold = entry.find("threshold")) {
    metric.threshold = threshold->real();
  }
  if (const Setting* pass_at = entry.find("pass_at")) {
    metric.pass_at = parse_pass_at(*pass_at, metric.ports, graph);
  }
  entry.integer_or("bins", 1, 1, most_bins);  // The report reads it.
  return metric;
}

}  // namespace

bool is_part_of(const std::string& metric, const std::string& whole) {
  return metric.starts_with(whole + ".");
}

void Metric::check(const GraphTypes& types) const {
  for (const Reference& port : ports) {
    const Type type = innermost(types.type_of(port));
    if (!Type("number").accepts(type) && (truth || !type.may_have_fields())) {
      throw UsageError(
          port.where,
          fmt::format("a metric takes numbers or bools, but {} is {}", port.text, type.name()));
    }
    if (threshold && type == Type("bool")) {
      throw UsageError(
          port.where, fmt::format("'threshold' is for numbers, but {} is bool", port.text));
    }
  }
  if (truth) {
    const Type type = innermost(types.type_of(*truth));
    if (!Type("scalar").accepts(type)) {
      throw UsageError(
          truth->where,
          fmt::format("'truth' takes yes or no, but {} is {}", truth->text, type.name()));
    }
  }
  if (macro) {
    types.type_of(*macro);
  }
}

bool Metric::may_have_parts(const GraphTypes& types) const {
  return !truth && std::ranges::any_of(ports, [&](const Reference& port) {
    return innermost(types.type_of(port)).may_have_fields();
  });
}

std::vector<std::string> Metric::figures(const GraphTypes& types) const {
  if (!truth) {
    return {name};
  }
  const Type type = innermost(types.type_of(ports.front()));
  std::vector<std::string> names;
  if (threshold || type != Type("real")) {
    names = {name + ".accuracy", name + ".precision", name + ".recall", name + ".f1"};
  }
  if (type != Type("bool")) {
    names.insert(names.end(), {name + ".auroc", name + ".ece", name + ".brier"});
  }
  return names;
}

Value Metric::scale_of(const Reference& port, const GraphScales& scales) const {
  if (pass_at > 0) {
    return List{0, 1};
  }
  return percent_of ? List{0, 100} : scales.of(port);
}

std::vector<Metric> parse_metrics(const Setting& table, const Graph& graph) {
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
    metrics.push_back(parse_metric(entry, graph));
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

Value cluster_label(const Value& value) {
  const Value named = map_leaves(value, [](const Value& leaf) -> Value {
    if (leaf.kind() == RD_IMAGE) {
      return digest_of(leaf.image());
    }
    if (leaf.kind() == RD_BYTES) {
      return digest(leaf.bytes());
    }
    return is_blank_value(leaf) ? Value() : to_key(leaf);
  });
  const bool is_blank = !has_leaf(named, std::not_fn(&Value::is_null));
  return is_blank ? Value() : to_label(named);
}

}  // namespace redraft
