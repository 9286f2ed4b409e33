#include "stages/run/memory_plan.hpp"

#include <fmt/format.h>

#include "memory/size.hpp"

namespace redraft {

namespace {

void raise_to(size_t& figure, size_t at_least) {
  figure = std::max(figure, at_least);
}

/// Leaves one rank's share, in whole groups.
void divide(Workload& workload, int64_t ranks) {
  const int64_t groups = std::max<int64_t>(workload.groups, 1);
  workload.ranks = ranks;
  workload.groups = (workload.groups + ranks - 1) / ranks;
  workload.items = workload.items / groups * workload.groups + workload.items % groups;
}

size_t least_of(const Footprint& footprint) {
  return footprint.weights + footprint.training_state + footprint.least_working;
}

}  // namespace

MemoryPlan::MemoryPlan(const Experiment& experiment) : experiment_(experiment) {
  std::map<const ModelSpec*, Planner> planners;
  std::set<const ModelSpec*> trained;
  for (const StartWeights& start : experiment.start_weights) {
    trained.insert(&start.model());
  }
  for (const Stage* stage : experiment.with_validations()) {
    std::ranges::copy(stage->trained_models(), std::inserter(trained, trained.end()));
    const std::vector<const ModelSpec*> called = stage->models();
    for (Phase& phase : stage->phases()) {
      const ModelSpec* weights = &phase.model->weights();
      phase.workload.trained = trained.contains(weights);
      phase.workload.asks_base = std::ranges::any_of(called, [&](const ModelSpec* model) {
        return model->base_weights && model->backend == weights;
      });
      divide(phase.workload, experiment.ranks);
      add(*stage, phase, planners);
    }
  }
  // The optimiser's state stays in memory while its model is validated.
  for (const auto& stage : experiment.stages) {
    const Validation* validation = validation_of(*stage);
    for (const ModelSpec* model : stage->trained_models()) {
      if (validation != nullptr && model->component().uses_device) {
        const auto needs_in = [&](const Stage& one) -> Needs& {
          return stages_[{&one, model->choice.device}].forecast.needs[model->name];
        };
        needs_in(validation->stage()).weights += needs_in(*stage).training_state;
      }
    }
  }
}

void MemoryPlan::add(
    const Stage& stage, const Phase& phase, std::map<const ModelSpec*, Planner>& planners) {
  const ModelSpec& spec = phase.model->weights();
  const auto known = std::ranges::find(models_, &spec, &ModelPlan::spec);
  ModelPlan& model = known != models_.end() ? *known : models_.emplace_back(&spec);
  StagePlan& plan = stages_[{&stage, spec.choice.device}];
  plan.forecast.cycle.push_back(spec.name);
  if (!model.obstacle.empty()) {
    return;
  }

  Footprint footprint{.weights = spec.shared_bytes};
  try {
    if (spec.shared_bytes == 0) {
      Planner& planner = planners.try_emplace(&spec, spec.choice).first->second;
      footprint = planner.plan(phase.workload, phase.sampling);
    }
  } catch (const std::runtime_error& error) {
    model.obstacle = error.what();
    model.was_refused = dynamic_cast<const UsageError*>(&error) != nullptr;
    return;
  }
  if (!footprint.refusal.empty()) {
    spec.choice.table.fail(
        fmt::format("stage '{}' cannot use '{}': {}", stage.name(), spec.name, footprint.refusal));
  }
  const Work work = phase.workload.training ? Work::training : Work::calling;
  Needs& needs = plan.forecast.needs[spec.name];
  plan.calls.push_back({spec.name, work});
  raise_to(needs.weights, footprint.weights);
  raise_to(needs.working[work], footprint.working);
  raise_to(model.footprint.weights, footprint.weights);
  raise_to(model.footprint.working, footprint.working);
  raise_to(model.footprint.least_working, footprint.least_working);
  if (phase.workload.training) {
    raise_to(needs.training_state, footprint.training_state);
    raise_to(model.footprint.training_state, footprint.training_state);
  }
  if (phase.workload.training || model.footprint.advice.empty()) {
    model.footprint.advice = footprint.advice;
  }
}

const MemoryPlan::StagePlan& MemoryPlan::plan_of(const Stage& stage, Device device) const {
  static const StagePlan none;
  const auto found = stages_.find({&stage, device});
  return found != stages_.end() ? found->second : none;
}

std::set<Device> MemoryPlan::devices() const {
  std::set<Device> devices;
  for (const ModelPlan& model : models_) {
    devices.insert(model.spec->choice.device);
  }
  return devices;
}

std::vector<const MemoryPlan::ModelPlan*> MemoryPlan::models_on(Device device) const {
  std::vector<const ModelPlan*> found;
  for (const ModelPlan& model : models_) {
    if (model.spec->choice.device == device) {
      found.push_back(&model);
    }
  }
  return found;
}

size_t MemoryPlan::budget(Device device) const {
  const auto given = experiment_.budgets.find(device);
  return given != experiment_.budgets.end() ? given->second.bytes : ledger_of(device).budget();
}

std::optional<UsageError> MemoryPlan::misfit(Device device) const {
  const auto size = [](const ModelPlan* model) { return least_of(model->footprint); };
  const ModelPlan& largest = *std::ranges::max(models_on(device), {}, size);
  const Footprint& needs = largest.footprint;
  if (least_of(needs) <= budget(device)) {
    return std::nullopt;
  }
  const auto given = experiment_.budgets.find(device);
  const bool is_given = given != experiment_.budgets.end();
  const std::string for_training =
      needs.training_state > 0 ? ", " + format_size(needs.training_state) + " for training" : "";
  return UsageError(
      is_given ? given->second.where : largest.spec->choice.table.where,
      fmt::format(
          "'{}' alone needs {} on {} ({} of weights{} and up to {} of working space), but {} {}. "
          "{}{}",
          largest.spec->name,
          format_size(needs.weights + needs.training_state + needs.working),
          device_name(device),
          format_size(needs.weights),
          for_training,
          format_size(needs.working),
          is_given ? "the budget is" : "the free memory is",
          format_size(budget(device)),
          is_given ? "Raise memory." + device_name(device) : "Use a larger device",
          needs.advice.empty() ? "" : ", or " + needs.advice));
}

void MemoryPlan::require_fit() const {
  for (const Device device : devices()) {
    if (const std::optional<UsageError> error = misfit(device)) {
      throw UsageError(*error);
    }
  }
}

Simulation MemoryPlan::simulate(const Stage& stage, Device device) const {
  std::map<std::string, size_t> weights;
  for (const ModelPlan* model : models_on(device)) {
    weights[model->spec->name] = model->footprint.weights;
  }
  const StagePlan& plan = plan_of(stage, device);
  return redraft::simulate(plan.forecast, plan.calls, weights, budget(device));
}

std::function<bool()> MemoryPlan::shortage(const Stage& stage) const {
  bool is_predicted = false;
  std::vector<Device> shared;
  for (const Device device : devices()) {
    const std::vector<std::string>& cycle = plan_of(stage, device).forecast.cycle;
    if (cycle.empty()) {
      continue;
    }
    const Simulation expected = simulate(stage, device);
    is_predicted = is_predicted || expected.swaps > 0 || expected.largest_call > budget(device);
    if (std::ranges::count(cycle, cycle.front()) < std::ssize(cycle)) {
      shared.push_back(device);
    }
  }
  return [=] {
    const auto has_swapped = [](Device device) { return manager_of(device).swaps().count > 0; };
    return is_predicted || std::ranges::any_of(shared, has_swapped);
  };
}

void MemoryPlan::announce(const Stage& stage) const {
  for (const Device device : devices()) {
    manager_of(device).expect(plan_of(stage, device).forecast);
  }
}

void MemoryPlan::announce_all() const {
  for (const Device device : devices()) {
    Forecast all;
    for (const auto& stage : experiment_.stages) {
      std::ranges::copy(plan_of(*stage, device).forecast.cycle, std::back_inserter(all.cycle));
    }
    for (const ModelPlan* model : models_on(device)) {
      if (const Footprint& most = model->footprint; model->obstacle.empty()) {
        all.needs[model->spec->name] = {most.weights, 0, {{Work::calling, most.working}}};
      }
    }
    manager_of(device).expect(all);
  }
}

}  // namespace redraft
