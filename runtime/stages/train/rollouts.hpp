// The scored rollouts of one RL step.
#pragma once

#include <ranges>

#include "graph/lane.hpp"
#include "graph/model.hpp"
#include "store/database.hpp"

namespace redraft {

/// For each of some rollouts, the log-probabilities of its steps.
using Logps = std::vector<std::vector<double>>;

/// The turns of one node that are paid as one: all those of a lane, or those of one sample or
/// round.
struct Episode {
  int64_t lane = 0;               ///< Among those of its item.
  std::vector<Rollout> rollouts;  ///< None when they are on another rank.
  std::vector<int64_t> lengths;   ///< Of each rollout, in steps.
  double nll = 0;                 ///< Minus the sum of their steps' log-probabilities.
  Logps teacher_logps;
  std::vector<double> rewards;  ///< One for each of the node's; empty when it is not scored.
  double penalty = 0;           ///< For its length; already a part of one of the rewards.
  FailurePtr fault;             ///< Why it is not scored.
  FailurePtr bad_reply;
  std::string reply;  ///< Its first: see `describe_reply`.
  double advantage = 0;
  std::vector<CallRow> calls;  ///< Only while it may be kept for the report.

  bool scored() const { return !fault; }
  int64_t steps() const;
  void add(Rollout rollout);
};

/// The episodes at one item that are compared with each other.
struct Group {
  std::string id;
  int64_t position = 0;  ///< In the stage's order of items.
  std::vector<Episode> episodes;
  Record item;         ///< Only while it may be kept for the report.
  bool is_own = true;  ///< Whether this rank has its rollouts.

  /// No reward tells its scored episodes apart, so it can teach nothing.
  bool is_flat() const;

  /// An advantage plugin's input: a list for each reward, with null where there is no score.
  Record rewards(const std::vector<std::string>& names) const;
};

auto episodes_of(const auto& groups) {
  return groups | std::views::transform(&Group::episodes) | std::views::join;
}

/// A list in its record with a number for each step; empty when it has none of that name.
std::vector<double> by_step(const Rollout& rollout, std::string_view field);

inline std::vector<double> sampled_logp(const Rollout& rollout) {
  return by_step(rollout, "logp");
}

FailurePtr missing_reward(const std::string& name, const Failure& cause);

/// 0 of nothing.
double share(int64_t part, int64_t whole);

}  // namespace redraft
