// One node that an rl stage trains: its rewards, its groups and its objective.
#pragma once

#include "stages/train/advantage.hpp"
#include "stages/train/credit.hpp"
#include "stages/train/reward_watch.hpp"
#include "stages/train/sampler.hpp"
#include "stages/train/teacher.hpp"
#include "stages/train/training.hpp"

namespace redraft {

/// One of the rewards that a stage's nodes have.
struct NamedReward {
  std::string name;
  Reference port;
  Value lowest;  ///< Null when it is not known.
  Type type = Type("number");
};

/// One item's lanes.
struct ItemLanes {
  std::string id;
  int64_t position;             ///< In the stage's order of items.
  std::span<LaneResult> lanes;  ///< Their readings are those of the stage's rewards.
};

class Learner {
 public:
  /// `rewards` are the stage's, among which are the node's own.
  Learner(
      const TrainedNode& node,
      const TrainedParts& trained_parts,
      const std::vector<NamedReward>& rewards,
      const Graph& graph,
      const DependenceWalk& dependence,
      const StageScope& scope);

  const TrainedNode& node() const { return node_; }
  const Credit& credit() const { return credit_; }
  const ClippedObjective& objective() const { return objective_; }
  const std::vector<std::string>& reward_names() const { return names_; }
  Record sampling() const { return node_.model().sampling(node_.table.find("sampling"), true); }

  /// "advantages/grpo on solved".
  std::string describe() const;

  /// Lowers each of the stage's scores of a bad reply to the worst that this node's turns got.
  void lower_to_worst(std::span<const LaneResult> lanes, std::vector<double>& if_bad_reply) const;

  /// Adds the lane's value of each of its rewards to `scores`, which has a place for each of the
  /// stage's: the mean of its samples, after its last round. Or says why there are none.
  FailurePtr read_scores(
      const LaneResult& lane,
      const std::vector<double>& if_bad_reply,
      std::vector<Reading>& scores) const;

  /// Takes its rollouts out of the lanes, and scores them.
  std::vector<Group> groups_of(
      const ItemLanes& sampled, const std::vector<double>& if_bad_reply) const;

  /// Notes what its rollouts were like.
  void report(TrainingStep& step, const std::vector<Group>& groups);

  /// After `report`. Throws when its rewards teach nothing, or cannot be trusted.
  void review(const TrainingStep& step, bool is_last);

  /// Notes one of its figures, under its path if the stage trains other nodes too.
  void note(TrainingStep& step, const std::string& diagnostic, double value) const;

  /// Gives the episodes their advantages, and the teacher's log-probabilities.
  void assess(TrainingStep& step, std::vector<Group>& groups);

  std::optional<Advantage> advantage;  ///< A node with a teacher may have no rewards.
  std::optional<Teacher> teacher;
  std::optional<Sampler> sampler;

 private:
  struct Overlong {
    int64_t limit;
    int64_t buffer;
    double weight;
    size_t reward;  ///< The one that it is added to.
  };

  struct UnscoredEpisode {
    Episode episode;
    const Turn* turn = nullptr;  ///< One of its turns, unless it is a whole lane.
    bool has_failed = false;
  };

  /// By group, with the rollouts taken out of the lanes.
  std::map<Place, std::map<Place, UnscoredEpisode>> episodes_by_group(
      const ItemLanes& sampled) const;

  Overlong parse_overlong(const Setting& table) const;
  void check_objective() const;
  bool was_skipped(const LaneResult& lane) const;
  void check_rewards(const TrainedParts& trained_parts, const DependenceWalk& dependence) const;
  void score(
      Episode& episode,
      const Turn* turn,
      const LaneResult& lane,
      const std::vector<double>& if_bad_reply) const;

  const TrainedNode& node_;
  std::string suffix_;  ///< Of its figures' names.
  std::vector<std::string> names_;
  std::vector<size_t> places_;  ///< Of its rewards among the stage's.
  std::vector<Reference> ports_;
  Credit credit_;
  ClippedObjective objective_;
  std::optional<Overlong> overlong_;
  RewardWatch watch_;
};

}  // namespace redraft
