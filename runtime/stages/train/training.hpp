// What the sft and rl stages share: the loop over steps, the data's order, and checkpoints.
#pragma once

#include "host/policy.hpp"
#include "stages/stage.hpp"
#include "stages/train/checkpointer.hpp"
#include "stages/train/data_order.hpp"
#include "stages/train/examples.hpp"
#include "stages/train/health.hpp"
#include "stages/train/lookahead.hpp"
#include "stages/train/objective.hpp"
#include "stages/train/trained_nodes.hpp"
#include "store/tensorboard.hpp"

namespace redraft {

/// What one rank takes a stage's steps with.
struct RankContext {
  Session& session;
  ranks::Team team;
  std::function<bool()> is_short_of_memory;
  RunFolder* folder = nullptr;  ///< On rank 0.
  int ranks = 1;                ///< Of the job, on rank 0.
};

/// One step in progress, and what it has to report.
struct TrainingStep {
  int64_t index;
  const RankContext& context;
  std::span<Policy> policies;  ///< One for each of the stage's weights.
  DataOrder& order;
  Lookahead& ahead;

  /// The stage's headline figures: its rewards, or its loss.
  std::vector<MetricRow> scores;
  std::vector<MetricRow> diagnostics;
  std::vector<ItemRow> failed_items;
  std::vector<GroupRow> kept_groups;
  std::vector<std::pair<std::string, Replies>> replies;  ///< By node: see `watch_for_collapse`.
  bool changed_weights = false;
  bool dropped_gradient = false;  ///< One was not finite.

  /// `position` is unique to the item within the stage.
  void note_failure(int64_t position, const std::string& id, const Failure& failure);
  void note(const std::string& diagnostic, double value);
};

ItemRow failed_row(int64_t position, const std::string& id, const Failure& failure);

/// The model's weights, with their time counted under `label`.
Policy timed_policy(Session& session, const ModelSpec& model, const char* label);

class Trainer;

class TrainingStage : public Stage {
 public:
  std::vector<const ModelSpec*> trained_models() const final;
  const TrainedParts& trained_parts() const { return trained_parts_; }

  /// For a mix, how often it goes through each data set; else empty. Of a set that is not open yet,
  /// it gives only the items drawn.
  std::string describe_mix() const;

  /// Null without `validate`.
  Validation* validation() const { return validation_.get(); }

  /// 0 when that takes a data set that is not open.
  int64_t steps() const;

  /// Its length under `earlier` settings of this stage, as in the next two.
  int64_t steps_under(const Value& earlier) const;
  bool is_longer_than(const Value& earlier) const;

  /// With today's `steps` or `epochs` if the stage is no shorter now, and else in the same unit.
  Value with_todays_length(const Value& earlier) const;

  /// Among the steps that `begun` has taken, counted from 0.
  std::optional<int64_t> first_step_at_another_rate(const StageRow& begun) const;

  /// `seed` is the run's.
  std::set<DataOrder::Pick> items_to_be_met(uint64_t seed) const;

  /// How many steps ahead of the training its items are drawn.
  virtual int64_t staleness() const { return 0; }

  int64_t batch() const { return batch_; }
  DataOrder data_order(uint64_t seed, int64_t already_drawn) const;

  /// Every rank of the team calls it at once.
  virtual void take_step(TrainingStep& step) = 0;

  void screen(Session& session) final;
  void run(const StageContext& context, StageRow state) final;

 protected:
  /// `node_keys` are those of the kind that each trained node may have its own of.
  TrainingStage(
      const Setting& table,
      const StageScope& scope,
      std::vector<std::string> keys,
      const std::vector<std::string>& node_keys = {});

  /// Sees each step before it is stored, and throws to end a stage that cannot learn.
  virtual void review(const TrainingStep& /*step*/) {}

  /// Whether the objective compares with the weights that the stage begins with.
  virtual bool needs_reference(size_t /*weights*/) const { return false; }

  /// The RD_TRAIN_* that the node is trained under.
  virtual uint32_t flags(size_t /*node*/) const { return 0; }

  /// The outputs that the trained node should give; none when it learns by RL.
  virtual std::vector<Input> targets() const { return {}; }

  /// The sampling options under which rollouts are drawn and scored.
  virtual Record sampling(size_t node) const {
    return trained_parts_.nodes[node].model().sampling(nullptr, false);
  }

  /// Adds that of an update on the node's `turns`, if its model is on a device.
  void add_update(std::vector<Phase>& phases, size_t node, Workload turns) const;

  /// "trains think, 700 steps of 48", then `method`, and then how it validates.
  std::string describe_training(const std::string& method = "") const;

  /// Draws a batch, and reads only the items at those places in it.
  std::vector<Item> draw(DataOrder& order, const std::vector<int64_t>& places) const;

  /// Needs a node that `takes_only_item_fields`.
  Examples examples(const Session& session, size_t node, const std::vector<Item>& items) const;

  /// Applies the gradients that those weights hold, divided by `divisor`. Returns their norm.
  double update(TrainingStep& step, size_t weights, double divisor, double lag = 0) const;

 private:
  /// Validates and saves where that is due, and ends the stage after its last step.
  void close_step(
      const StageContext& context,
      Trainer& trainer,
      Checkpointer& checkpointer,
      TensorBoardLog& tensorboard) const;
  void take_steps(const StageContext& context, Checkpointer& checkpointer);

  void screen_node(Session& session, size_t node) const;
  std::vector<Item> fetch(const std::vector<DataOrder::Pick>& picks) const;

  TrainedParts trained_parts_;
  int64_t batch_;
  int64_t steps_;
  double epochs_;
  SavingRules saving_;
  std::unique_ptr<Validation> validation_;
};

/// Null for a stage that does not validate.
Validation* validation_of(const Stage& stage);

/// The data sets that the stage reads, with that of its validation.
std::vector<Stage::Source> sources_with_validation(const Stage& stage);

}  // namespace redraft
