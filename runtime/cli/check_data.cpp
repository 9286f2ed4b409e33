#include "cli/check_data.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/console.hpp"
#include "base/json.hpp"
#include "graph/attribution.hpp"
#include "stages/train/overlap.hpp"
#include "stages/unseen.hpp"

namespace redraft::cli {

namespace {

/// As opposed to a fault in the rows, in a folder that is there, or in another option.
bool is_about_absent_data(const UsageError& error, const Choice& source) {
  return std::ranges::any_of(source.component->options, [&](const Option& option) {
    const Setting* given = option.is_path() ? source.table.find(option.name) : nullptr;
    return given != nullptr && !(given->is_text() && is_directory(given->path())) &&
           std::string_view(error.what()).starts_with(given->where.to_string() + ": ");
  });
}

/// A check passes without the data, which may be on another machine.
void open_if_possible(Dataset& dataset, int threads) {
  try {
    dataset.open(std::nullopt, threads);
  } catch (const std::exception& error) {
    console::throw_if_cancelled();
    const auto* usage = dynamic_cast<const UsageError*>(&error);
    if (usage != nullptr && !is_about_absent_data(*usage, dataset.choice())) {
      throw;
    }
    console::warn(fmt::format("the data set '{}' is not checked: {}", dataset.name, error.what()));
  }
}

/// Texts, with each picture in its place.
std::string shown(const Value& content) {
  if (content.kind() == RD_IMAGE) {
    return fmt::format("[picture {}x{}]", content.image().width(), content.image().height());
  }
  if (content.kind() != RD_LIST) {
    return content.kind() == RD_TEXT ? content.text() : to_json(content);
  }
  std::string text;
  std::ranges::for_each(content.list(), [&](const Value& part) { text += shown(part); });
  return text;
}

std::string labelled(const std::string& label, const Value& content) {
  return fmt::format(
      "    {}: {}\n", label, boost::replace_all_copy(shown(content), "\n", "\n      "));
}

/// The chat that a prompted model sends to its backend, or the inputs of any other.
std::string describe_request(const ModelSpec& model, const Lane& lane) {
  std::string text;
  if (!model.component().prompted) {
    for (const auto& [port, value] : lane.item) {
      text += value.is_null() || port == spellings_port ? "" : labelled(port, value);
    }
    return text;
  }
  Instance prompter(model.name, model.choice, 0, 1);
  const std::array<Request, 1> request{{{input_for(model.component(), lane), lane.id}}};
  const Result asked = prompter.serve(prompter.table<rd_prompted>(RD_PROMPTED_ID).ask, request)[0];
  if (!asked.ok()) {
    return "    fails: " + asked.message + "\n";
  }
  for (const Value& message : asked.output["requests"].list().at(0)["messages"].list()) {
    text += labelled(message["role"].text(), message["content"]);
  }
  return text;
}

/// Of the first node that needs no other; nothing when the item skips them all.
std::string describe_first_call(const Graph& graph, const Lane& lane) {
  for (const size_t index : graph.levels.empty() ? std::vector<size_t>() : graph.levels.front()) {
    const Node& node = graph.nodes[index];
    const bool is_a_tool = node.model != nullptr && !node.model->component().prompted &&
                           node.model->component().role == "tool";
    std::optional<Outcome> inputs = gather_inputs(node, lane, {});
    if (!inputs || is_a_tool || node.each) {
      continue;
    }
    if (inputs->failure) {
      return fmt::format("  item {} fails: {}\n", lane.id, inputs->failure->message);
    }
    const Lane inner = lane.into(node, std::move(*inputs));
    if (node.model != nullptr) {
      const std::string request = describe_request(*node.model, inner);
      return fmt::format("  item {}, as '{}' gets it\n{}", lane.id, inner.path, request);
    }
    if (std::string text = describe_first_call(*node.graph, inner); !text.empty()) {
      return text;
    }
  }
  return "";
}

std::string describe_data(Dataset& dataset, const Experiment& experiment) {
  std::vector<std::string> columns;
  for (const Port& field : dataset.fields().known) {
    columns.push_back(fmt::format("{} ({})", field.name, field.type.name()));
  }
  std::string text = fmt::format(
      "data {}: {} {}\n  columns: {}\n",
      dataset.name,
      dataset.count(),
      dataset.count() == 1 ? "row" : "rows",
      fmt::join(columns, ", "));
  const Item item = dataset.fetch(std::array<int64_t, 1>{0}).front();
  if (item.failure) {
    return text + fmt::format("  item {} fails: {}\n\n", item.id, item.failure->message);
  }
  for (const auto& stage : experiment.stages) {
    if (std::ranges::count(stage->sources(), &dataset, &Stage::Source::dataset) > 0) {
      const std::string call = describe_first_call(stage->graph(), {0, item.id, item.cells()});
      text += text.find(call) == std::string::npos ? call : "";
    }
  }
  return text + "\n";
}

}  // namespace

std::string check_data(const Experiment& experiment) {
  experiment.plugins();  // Refuses an altered plugin before its code runs.
  std::vector<Dataset*> datasets;
  for (const Stage* stage : experiment.with_validations()) {
    for (const auto& [dataset, weight] : stage->sources()) {
      if (!dataset->is_generated() && std::ranges::count(datasets, dataset) == 0) {
        open_if_possible(*datasets.emplace_back(dataset), experiment.threads);
      }
    }
    stage->check();
    refuse_unseen_pictures(*stage);
    warn_of_bypassed_nodes(*stage);
  }
  for (const auto& stage : experiment.stages) {
    refuse_overlap(*stage, experiment.seed);
  }
  std::string text;
  for (Dataset* dataset : datasets) {
    text += dataset->count() > 0 ? describe_data(*dataset, experiment) : "";
  }
  return text;
}

}  // namespace redraft::cli
