#include "report/plan.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "memory/size.hpp"
#include "report/table.hpp"

namespace redraft {

namespace {

std::string describe_footprints(const std::vector<const MemoryPlan::ModelPlan*>& models) {
  Rows rows{{"model", "weights", "training state", "working space"}};
  std::string unplanned;
  for (const MemoryPlan::ModelPlan* model : models) {
    const Footprint& needs = model->footprint;
    if (model->obstacle.empty()) {
      rows.push_back(
          {model->spec->name,
           format_size(needs.weights),
           needs.training_state > 0 ? format_size(needs.training_state) : "-",
           format_size(needs.working)});
    } else {
      unplanned += fmt::format(
          "  {} is left out of the plan: {}\n",
          model->spec->name,
          console::printable(model->obstacle));
      if (model->was_refused) {
        console::warn(
            fmt::format(
                "as things stand, a run would refuse the model '{}': {}",
                model->spec->name,
                model->obstacle));
      }
    }
  }
  return (rows.size() > 1 ? align_columns(rows, "  ") : "") + unplanned;
}

std::string describe_simulations(
    const Experiment& experiment, const MemoryPlan& plan, Device device) {
  Rows rows{{"stage", "peak", "swaps"}};
  size_t peak = 0;
  for (const Stage* stage : experiment.with_validations()) {
    const Simulation simulation = plan.simulate(*stage, device);
    const std::string swaps = fmt::format(
        "{:.3g} in each {} ({})",
        simulation.swaps,
        stage->trains() ? "step" : "batch",
        format_size(static_cast<size_t>(simulation.swapped_bytes)));
    const std::string shortage = fmt::format(
        "would take up to {}, so its batches may be halved", format_size(simulation.largest_call));
    rows.push_back(
        {stage->name(),
         format_size(simulation.peak),
         simulation.swaps > 0 ? swaps : "none",
         simulation.largest_call > plan.budget(device) ? shortage : ""});
    peak = std::max(peak, simulation.peak);
  }
  return fmt::format("\n{}  planned peak: {}\n", align_columns(rows, "  "), format_size(peak));
}

}  // namespace

std::string describe_memory(const Experiment& experiment) {
  const MemoryPlan plan(experiment);
  std::string text;
  for (const Device device : plan.devices()) {
    const bool is_given = experiment.budgets.contains(device);
    const std::optional<UsageError> misfit = plan.misfit(device);
    if (misfit && is_given) {
      throw UsageError(*misfit);
    }
    const auto models = plan.models_on(device);
    text += fmt::format(
        "\nmemory on {}{}, with {} {}\n{}",
        device_name(device),
        experiment.ranks > 1 ? fmt::format(" of each of {} ranks", experiment.ranks) : "",
        format_size(plan.budget(device)),
        is_given ? "as its budget" : "free",
        describe_footprints(models));
    if (device == RD_DEVICE_CPU && plan.budget(device) > ledger_of(device).budget()) {
      text += fmt::format(
          "  Only {} is free on this machine.\n", format_size(ledger_of(device).budget()));
    }
    const auto is_planned = [](const auto* model) { return model->obstacle.empty(); };
    if (misfit) {
      text += fmt::format("  This machine cannot run it. {}\n", misfit->what());
    } else if (std::ranges::any_of(models, is_planned)) {
      text += describe_simulations(experiment, plan, device);
    }
  }
  return text;
}

}  // namespace redraft
