// What an experiment will ask of each device, known before any model is loaded.
#pragma once

#include "memory/simulation.hpp"
#include "stages/run/experiment.hpp"

namespace redraft {

class MemoryPlan {
 public:
  /// The most that one model needs in any stage.
  struct ModelPlan {
    const ModelSpec* spec;
    Footprint footprint;
    std::string obstacle;      ///< Why it has no footprint; empty when it has one.
    bool was_refused = false;  ///< The obstacle lies in its options, or in files that they name.
  };

  /// Asks the planners. A model that cannot be planned is no error: the manager measures it.
  explicit MemoryPlan(const Experiment& experiment);

  /// Those that a model computes on.
  std::set<Device> devices() const;
  std::vector<const ModelPlan*> models_on(Device device) const;

  /// The config's, or else what is free now.
  size_t budget(Device device) const;

  /// Why the device's largest model can never fit, and what would help; nothing if each can.
  std::optional<UsageError> misfit(Device device) const;

  /// Throws that, for any device.
  void require_fit() const;

  /// Leaves out the models that have no footprint. Needs each of the others to fit.
  Simulation simulate(const Stage& stage, Device device) const;

  /// See StageContext::is_short_of_memory. The plan predicts it, and where a model has no planner,
  /// a swap that has happened shows it.
  std::function<bool()> shortage(const Stage& stage) const;

  /// Tells each device's manager that this stage is next.
  void announce(const Stage& stage) const;

  /// Tells it that the stages take turns.
  void announce_all() const;

 private:
  struct StagePlan {
    Forecast forecast;
    std::vector<PlannedCall> calls;
  };

  /// Empty for a stage that does not use the device.
  const StagePlan& plan_of(const Stage& stage, Device device) const;

  void add(const Stage& stage, const Phase& phase, std::map<const ModelSpec*, Planner>& planners);

  const Experiment& experiment_;
  std::deque<ModelPlan> models_;
  std::map<std::pair<const Stage*, Device>, StagePlan> stages_;
};

}  // namespace redraft
