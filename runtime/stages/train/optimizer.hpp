// A training stage's `optimizer` table: AdamW's settings and the learning rate's schedule.
#pragma once

#include <redraft/policy.h>

#include "config/setting.hpp"

namespace redraft {

class Optimizer {
 public:
  explicit Optimizer(const Setting& table);

  /// For step `step`, from 0, of `steps`: a linear rise, a plateau, and a linear fall.
  double learning_rate(int64_t step, int64_t steps) const;

  rd_update update(int64_t step, int64_t steps, double gradient_scale) const;

  bool operator==(const Optimizer& other) const;

 private:
  rd_update peak_{};
  int64_t warmup_;
  double decay_share_;
  double decay_to_;
};

}  // namespace redraft
