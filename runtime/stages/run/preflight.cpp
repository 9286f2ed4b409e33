#include "stages/run/preflight.hpp"

#include "stages/unseen.hpp"

namespace redraft {

void preflight(const Experiment& experiment, const MemoryPlan& plan, std::optional<int64_t> limit) {
  if (experiment.stages.empty()) {
    experiment.settings.fail("there is nothing to run: the config needs a [[stages]] table");
  }
  plan.require_fit();
  for (const Stage* stage : experiment.with_validations()) {
    for (const Stage::Source& source : stage->sources()) {
      if (!source.dataset->is_generated()) {
        source.dataset->open(limit, experiment.threads);
      }
    }
    stage->check();  // Again, now that the data's fields are known.
    refuse_unseen_pictures(*stage);
  }
}

}  // namespace redraft
