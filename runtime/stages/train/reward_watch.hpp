// Ends an rl stage whose rewards teach nothing, or cannot be trusted.
#pragma once

#include <deque>

#include "stages/train/rollouts.hpp"

namespace redraft {

class RewardWatch {
 public:
  /// `node` is "/PATH", or empty when the stage trains no other. With a teacher, it learns from
  /// flat groups too.
  RewardWatch(
      const Setting& stage, std::string node, std::vector<std::string> rewards, bool has_teacher);

  /// Takes in all the groups that a step sampled. Returns whether its rewards taught nothing.
  bool add(int64_t step, const std::vector<Group>& groups);

  /// After `add`. Throws RD_FATAL with the cause. `database` has the steps of earlier processes.
  void check(int64_t step, bool is_last, const Database& database);

 private:
  /// Of the groups in which some rollout was scored. The others add nothing to a gradient.
  struct Counts {
    int64_t all = 0;
    int64_t failed = 0;
  };

  /// Adds a step's rollouts. False when every readable reply has failed, which is then the fault.
  bool count(const std::vector<Group>& groups);

  Counts recent() const;
  std::string why_flat() const;

  std::string stage_;
  std::string node_;
  std::vector<std::string> rewards_;
  double max_failed_;
  bool has_teacher_;
  std::deque<Counts> recent_;  // By step.
  FailurePtr last_fault_;
  FailurePtr last_bad_reply_;
  std::vector<double> last_rewards_;
  int64_t groups_in_step_ = 0;
  bool has_learned_ = false;
  int64_t flat_steps_ = 0;  // In a row.
  bool told_of_flat_step_ = false;
};

}  // namespace redraft
