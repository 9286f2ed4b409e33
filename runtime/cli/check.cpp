#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/arguments.hpp"
#include "cli/check_data.hpp"
#include "report/plan.hpp"
#include "report/table.hpp"
#include "stages/run/experiment.hpp"
#include "stages/train/training.hpp"

namespace redraft::cli {

namespace {

std::string describe_callee(const Node& node) {
  if (node.graph != nullptr) {
    return "graph " + node.graph->name;
  }
  const ModelSpec& model = *node.model;
  const std::string backend =
      model.backend != nullptr ? " on " + model.choice.table.at("backend").text() : "";
  return fmt::format("{} ({}{})", model.name, model.choice.use(), backend);
}

std::string describe_wiring(const Node& node) {
  Words parts;
  for (const Input& input : node.inputs) {
    const char* each = input.each ? "each of " : "";
    const char* if_present = input.implicit && input.port.optional ? "?" : "";
    parts.push_back(
        fmt::format("{} <- {}{}{}", input.port.name, each, input.from.text, if_present));
  }
  if (node.when) {
    parts.push_back("when " + node.when->text);
  }
  if (node.unless) {
    parts.push_back("unless " + node.unless->text);
  }
  if (node.samples > 0) {
    const std::string best = node.select ? ", best by " + node.select->text() : "";
    parts.push_back(fmt::format("{} samples{}", node.samples, best));
  }
  if (node.repeat) {
    const std::string until = node.repeat->until ? " until " + node.repeat->until->text() : "";
    parts.push_back(fmt::format("up to {} rounds{}", node.repeat->max, until));
  }
  if (node.remembers) {
    parts.emplace_back("remembers its turns");
  }
  if (!node.versus.empty()) {
    parts.push_back(fmt::format("versus each other '{}' of its group", node.versus));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

void print_graph(const Graph& graph) {
  Rows rows;
  for (const std::vector<size_t>& level : graph.levels) {
    for (const size_t index : level) {
      const Node& node = graph.nodes[index];
      rows.push_back({node.name, describe_callee(node), describe_wiring(node)});
    }
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    rows.push_back({"out." + graph.output_names[i], "", "<- " + graph.outputs[i].text});
  }
  fmt::print("graph {}\n{}\n", graph.name, align_columns(rows, "  "));
}

void print_models(const ModelSpecs& models) {
  Rows rows;
  for (const ModelSpec& model : models) {
    rows.push_back({model.name, model.component().role, model.choice.use()});
  }
  fmt::print(
      "models\n{}\nstages\n  none: a file to include, or for `redraft edit`\n",
      align_columns(rows, "  "));
}

void print_stages(const Experiment& experiment) {
  Rows rows;
  for (const auto& stage : experiment.stages) {
    Words data;
    for (const Stage::Source& source : stage->sources()) {
      data.push_back(source.dataset->name);
    }
    const std::string& graph = stage->graph().name;
    rows.push_back(
        {stage->name(),
         stage->table().at("kind").text(),
         fmt::format("{}on {}", graph.empty() ? "" : graph + " ", fmt::join(data, " + ")),
         stage->describe()});
  }
  fmt::print("stages\n{}", align_columns(rows, "  "));
}

void print_mixes(const Experiment& experiment) {
  for (const auto& stage : experiment.stages) {
    const auto* training = dynamic_cast<const TrainingStage*>(stage.get());
    if (training == nullptr || stage->sources().size() == 1) {
      continue;
    }
    fmt::print("  {}\n", training->describe_mix());
  }
}

}  // namespace

ExitStatus check(const Arguments& arguments) {
  const Catalog catalog = arguments.catalog();
  Experiment experiment(arguments.config(), catalog);
  experiment.ranks =
      static_cast<int>(std::min<int64_t>(arguments.count("ranks").value_or(1), INT32_MAX));
  if (experiment.stages.empty()) {
    print_models(experiment.models);
    std::ranges::for_each(experiment.graphs, print_graph);
    return done;
  }
  const std::string memory = describe_memory(experiment);
  if (!arguments.has("no-data")) {
    fmt::print("{}", check_data(experiment));
  }
  std::ranges::for_each(experiment.graphs, print_graph);
  print_stages(experiment);
  print_mixes(experiment);
  fmt::print("{}", memory);
  return done;
}

}  // namespace redraft::cli
