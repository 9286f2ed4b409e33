#include "stages/train/optimizer.hpp"

namespace redraft {

Optimizer::Optimizer(const Setting& table)
    : warmup_(table.integer_or("warmup", 0, 0)),
      decay_share_(table.real_or("decay_share", 0, 0, 1)),
      decay_to_(table.real_or("decay_to", 0, 0, 1)) {
  table.allow_only(
      "'optimizer'",
      {"learning_rate",
       "beta1",
       "beta2",
       "epsilon",
       "weight_decay",
       "max_gradient_norm",
       "warmup",
       "decay_share",
       "decay_to"});
  constexpr double below_one = 0.999999;
  peak_.struct_size = sizeof(rd_update);
  peak_.learning_rate = table.real_or("learning_rate", 1e-5);
  peak_.beta1 = table.real_or("beta1", 0.9, 0, below_one);
  peak_.beta2 = table.real_or("beta2", 0.999, 0, below_one);
  peak_.epsilon = table.real_or("epsilon", 1e-8, 1e-30);
  peak_.weight_decay = table.real_or("weight_decay", 0);
  peak_.max_gradient_norm = table.real_or("max_gradient_norm", 1);
}

double Optimizer::learning_rate(int64_t step, int64_t steps) const {
  const double rise =
      step < warmup_ ? static_cast<double>(step + 1) / static_cast<double>(warmup_) : 1;
  const double share_left = 1 - static_cast<double>(step) / static_cast<double>(steps);
  const double fall =
      share_left < decay_share_ ? decay_to_ + (1 - decay_to_) * share_left / decay_share_ : 1;
  return peak_.learning_rate * std::min(rise, fall);
}

bool Optimizer::operator==(const Optimizer& other) const {
  const auto settings = [](const Optimizer& one) {
    const rd_update& peak = one.peak_;
    return std::tie(
        peak.learning_rate,
        peak.beta1,
        peak.beta2,
        peak.epsilon,
        peak.weight_decay,
        peak.max_gradient_norm,
        one.warmup_,
        one.decay_share_,
        one.decay_to_);
  };
  return settings(*this) == settings(other);
}

rd_update Optimizer::update(int64_t step, int64_t steps, double gradient_scale) const {
  rd_update update = peak_;
  update.learning_rate = learning_rate(step, steps);
  update.gradient_scale = gradient_scale;
  return update;
}

}  // namespace redraft
