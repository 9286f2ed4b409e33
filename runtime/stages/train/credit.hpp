// Which score pays a turn, and which other turns it is compared with.
#pragma once

#include "graph/scheduler.hpp"
#include "stages/train/dependence.hpp"

namespace redraft {

/// An index for each `each`, `samples` and `repeat` on the way to a node, from the outermost.
using Place = std::vector<int64_t>;

/// A reward's value, or why there is none. A bad reply's score stands in wherever it spoilt one.
Reading mean_score(const Reference& port, const Reading& reading, double if_bad_reply);

/// The credit of one trained node.
class Credit {
 public:
  /// With `by_turn`, a round of the innermost loop around the node earns what it changed. Throws a
  /// UsageError for a reward that such a round does not give.
  Credit(
      const Graph& graph,
      const DependenceWalk& dependence,
      const std::string& path,
      std::vector<Reference> rewards,
      bool by_turn);

  bool is_in_a_loop() const;

  /// Whether one lane's turns are compared with each other, so that a group of one lane will do.
  bool has_siblings() const { return siblings_.has_value(); }

  /// Whether all of a lane's turns are paid as one.
  bool pays_whole_lanes() const;

  /// Has the scheduler note what `reward_of` reads.
  void prepare(Scheduler& scheduler) const;

  /// The turns of one `episode` get one reward, and the episodes of one `group` are compared.
  struct EpisodeKey {
    Place episode;
    Place group;
  };

  /// Nothing for a turn that earns nothing. `lane` is its place among those of its item.
  std::optional<EpisodeKey> episode_of(
      const Turn& turn, int64_t lane, const LaneResult& result) const;

  /// The scores of that reward that `reward_of` may use, where no failure spoilt them.
  List sound_scores(size_t reward, const Reading& whole, const LaneResult& result) const;

  /// `whole` is the reward's value in the stage's own graph. `turn` is null for a whole lane.
  Reading reward_of(
      size_t reward,
      const Reading& whole,
      const Turn* turn,
      const LaneResult& result,
      double if_bad_reply) const;

 private:
  /// One index of a Place.
  struct Branching {
    enum class Kind { each, samples, select, repeat };

    Kind kind;
    size_t depth;  ///< Of its node on the path.
    Axis axis;
    bool tells_apart = false;  ///< Some reward is not the same for all its branches.
  };

  struct Reward {
    Reference port;

    /// Its port and fields in each of the called graphs that it is followed into.
    std::vector<std::vector<std::string>> inner;
    std::vector<Axis> axes;        ///< In the last of those.
    std::vector<Axis> round_axes;  ///< In the graph of the loop that is paid by turn.
  };

  Reward follow_inwards(const Graph& graph, const DependenceWalk& dependence, Reference port) const;
  bool indexes(const Reward& reward, size_t branching, const Axis& axis) const;
  bool tells_apart(const Reward& reward, size_t branching) const;
  std::string node_path(size_t depth) const;
  std::string call_path(const Place& place, size_t depth) const;
  Reading read_at(
      const Reward& reward, const Place& place, size_t depth, const LaneResult& result) const;
  Reading before_round(
      const Reward& reward, Place place, const LaneResult& result, double if_bad_reply) const;

  std::vector<const Node*> nodes_;
  std::vector<Branching> branchings_;
  std::vector<Reward> rewards_;
  std::optional<size_t> loop_;      ///< The branching whose rounds are paid by what they changed.
  std::optional<size_t> siblings_;  ///< The innermost samples that are told apart.
};

}  // namespace redraft
