// Trains nodes on the rewards that the rest of the graph gives to groups of their samples.
#pragma once

#include "stages/train/learner.hpp"

namespace redraft {

class RlStage final : public TrainingStage {
 public:
  RlStage(const Setting& table, const StageScope& scope);

  std::string describe() const override;
  Record scales() const override { return scales_; }
  std::vector<const ModelSpec*> models() const override;
  std::vector<const Choice*> components() const override;
  std::vector<Choice*> advantages() override;
  std::vector<Phase> phases() const override;
  void load(Session& session) override;
  int64_t staleness() const override { return staleness_; }

 private:
  /// What a step has sampled.
  struct Experience {
    std::vector<std::vector<Group>> groups;  ///< For each learner, in the order of their items.
    std::vector<MetricRow> totals;           ///< For each reward; `mean` is a sum until the end.
  };

  /// For each learner; null where it has no sampler.
  using Adapters = std::vector<std::shared_ptr<Sampler::Adapter>>;

  void check(const GraphTypes& types) const override;
  bool needs_reference(size_t weights) const override;
  Record sampling(size_t node) const override { return learners_[node].sampling(); }
  uint32_t flags(size_t node) const override { return learners_[node].objective().flags(); }
  std::map<std::string, Testing> testing() const override;
  void take_step(TrainingStep& step) override;
  void review(const TrainingStep& step) override;

  void read_rewards();
  void check_learners() const;
  void refuse_shared_weights() const;

  // These are in rl_sampling.cpp.
  int64_t window_size(int64_t items, int ranks) const;
  Adapters publish(const TrainingStep& step);
  void prepare(RolloutBatch& rollouts, const Adapters& adapters, const Session& session) const;
  void launch(TrainingStep& step, int64_t index, const Adapters& adapters) const;
  Task<> run_windows(RolloutBatch& rollouts, size_t size, Hold hold) const;
  void sample(TrainingStep& step, const Adapters& adapters, Experience& experience) const;
  void score(TrainingStep& step, RolloutBatch& rollouts, Experience& experience) const;
  void count_rewards(
      TrainingStep& step,
      const ItemLanes& sampled,
      const std::vector<double>& if_bad_reply,
      Experience& experience) const;
  void learn(TrainingStep& step, size_t weights, Experience& experience) const;

  std::vector<NamedReward> rewards_;
  Record scales_;
  std::deque<Learner> learners_;

  int64_t group_;
  int64_t sampling_rounds_ = 0;  ///< 0 without dynamic sampling.
  int64_t updates_;
  int64_t passes_;
  int64_t staleness_;
};

}  // namespace redraft
