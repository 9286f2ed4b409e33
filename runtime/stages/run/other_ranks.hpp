// What a run asks of the ranks after the first, and how they answer. docs/gpu.md has the whole.
#pragma once

#include "host/ranks/data_parallel.hpp"
#include "stages/run/experiment.hpp"

namespace redraft {

/// Rank 0's side. With no job, or a job of one rank, it does nothing.
class OtherRanks {
 public:
  OtherRanks(ranks::Job* job, const Experiment& experiment, std::optional<int64_t> limit)
      : job_(job), experiment_(experiment), limit_(limit) {}

  /// With this one.
  int count() const { return job_ != nullptr ? job_->size() : 1; }

  /// See Experiment::set_defaults. Before any model is loaded.
  void set_defaults(const Record& defaults);

  /// See MemoryPlan::announce.
  void announce(const Stage& stage);

  /// Has each load the stage's models that compute on a device, after this rank has, and for
  /// training its other local models and its data too. Throws a UsageError when one cannot, or has
  /// another model or other data under the same name.
  void load(const Stage& stage, const Session& session);

  /// See StageContext::form_team.
  ranks::Team form_team(const Stage& stage, const RunFolder& folder);

 private:
  bool may_divide_items(const Stage& stage) const;

  /// Generated data is opened once there is a `folder`.
  void prepare_to_train(const Stage& stage, const RunFolder* folder);

  ranks::Job* job_;
  const Experiment& experiment_;
  std::optional<int64_t> limit_;
  std::map<std::string, ranks::DataParallel> shared_;  ///< By model.
};

/// Their side, until rank 0 tells them to exit. They read the config only once rank 0 has found it
/// sound, so that a mistake in it is reported once.
void follow(ranks::Job& job, const std::function<Setting()>& read_config, Engine& engine);

}  // namespace redraft
