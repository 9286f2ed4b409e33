// A model that scores a student's own samples, step by step.
#pragma once

#include "host/policy.hpp"
#include "host/ranks/team.hpp"
#include "stages/train/rollouts.hpp"
#include "stages/train/trained_nodes.hpp"

namespace redraft {

class Teacher {
 public:
  /// From the student's `teacher`.
  Teacher(const TrainedNode& student, const ModelSpecs& models, const TrainedParts& trained_parts);

  const ModelSpec& model() const { return *model_; }
  double weight() const { return weight_; }

  /// Gives each rollout the teacher's log-probabilities, under the student's `sampling`. Returns
  /// their mean lead over the student's, which estimates minus the KL from student to
  /// teacher.
  MetricRow score(
      Policy& policy, const Record& sampling, std::span<Group> groups, const ranks::Team& team);

 private:
  void check_vocabulary(
      Policy& policy,
      Record sampling,
      std::span<const Request> requests,
      const List& replies,
      const ranks::Team& team);

  const ModelSpec* model_;
  double weight_;
  bool is_checked_ = false;
};

}  // namespace redraft
