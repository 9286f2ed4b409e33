#include "host/isolation/training_messages.hpp"

namespace redraft::child {

namespace {

std::vector<float> to_floats(const Value& numbers) {
  std::vector<float> floats;
  for (const Value& number : numbers.list()) {
    floats.push_back(static_cast<float>(number.number()));
  }
  return floats;
}

}  // namespace

Record step_message(const rd_update& update) {
  return {
      {"type", "step"},
      {"gradient_scale", update.gradient_scale},
      {"max_gradient_norm", update.max_gradient_norm},
      {"learning_rate", update.learning_rate},
      {"beta1", update.beta1},
      {"beta2", update.beta2},
      {"epsilon", update.epsilon},
      {"weight_decay", update.weight_decay},
      {"lag", update.lag}};
}

rd_update update_in(const Record& message) {
  return {
      sizeof(rd_update),
      message["gradient_scale"].number(),
      message["max_gradient_norm"].number(),
      message["learning_rate"].number(),
      message["beta1"].number(),
      message["beta2"].number(),
      message["epsilon"].number(),
      message["weight_decay"].number(),
      message["lag"].number()};
}

Record weigh_message(int64_t handle, const rd_steps& steps) {
  return {
      {"type", "weigh"},
      {"handle", handle},
      {"logp", List(steps.logp, steps.logp + steps.count)},
      {"kl", steps.kl != nullptr ? List(steps.kl, steps.kl + steps.count) : List()}};
}

void take_weights(const Record& answer, const rd_steps& steps) {
  std::ranges::copy(to_floats(answer["logp"]), steps.logp_weight);
  std::ranges::copy(to_floats(answer["kl"]), steps.kl_weight);
}

Record answer_weigh_message(
    const Record& message, uint32_t flags, const std::function<void(const rd_steps&)>& weigh) {
  const bool wants_kl = (flags & RD_TRAIN_KL) != 0;
  const std::vector<float> logp = to_floats(message["logp"]);
  const std::vector<float> kl = to_floats(message["kl"]);
  if (wants_kl && kl.size() != logp.size()) {
    throw rd::Error(RD_FATAL, "it did not report a `kl` for each `logp`");
  }
  std::vector<float> logp_weight(logp.size());
  std::vector<float> kl_weight(wants_kl ? kl.size() : 0);
  weigh(
      {sizeof(rd_steps),
       logp.size(),
       logp.data(),
       wants_kl ? kl.data() : nullptr,
       logp_weight.data(),
       wants_kl ? kl_weight.data() : nullptr});
  return {
      {"logp", List(logp_weight.begin(), logp_weight.end())},
      {"kl", List(kl_weight.begin(), kl_weight.end())}};
}

}  // namespace redraft::child
