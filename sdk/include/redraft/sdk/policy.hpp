#pragma once

#include <redraft/sdk/component.hpp>

namespace rd {

/// The host's side of a training call.
class Objective {
 public:
  explicit Objective(const rd_objective* objective) : objective_(objective) {}

  bool wants_kl() const { return (objective_->flags & RD_TRAIN_KL) != 0; }
  bool score_only() const { return (objective_->flags & RD_TRAIN_SCORE_ONLY) != 0; }
  bool centred() const { return (objective_->flags & RD_TRAIN_CENTRED) != 0; }
  bool contrast() const { return (objective_->flags & RD_TRAIN_CONTRAST) != 0; }
  bool check_only() const { return (objective_->flags & RD_TRAIN_CHECK_ONLY) != 0; }

  /// Has the host fill in the weights. Both `kl` spans are empty unless it wants them.
  void weigh(
      const Item& item,
      std::span<const float> logp,
      std::span<const float> kl,
      std::span<float> logp_weight,
      std::span<float> kl_weight) const {
    const rd_steps steps{
        sizeof(rd_steps),
        logp.size(),
        logp.data(),
        kl.empty() ? nullptr : kl.data(),
        logp_weight.data(),
        kl_weight.empty() ? nullptr : kl_weight.data()};
    objective_->weigh(objective_, item.handle, &steps);
  }

 private:
  const rd_objective* objective_;
};

/// A trainable component: policy.h gives each function's contract.
class Policy : public Component {
 public:
  virtual void begin(bool keep_reference) = 0;
  virtual void train(Call& call, const Objective& objective) = 0;

  /// Returns the gradient's norm.
  virtual double step(const rd_update& update) = 0;
  virtual Record gradients() = 0;
  virtual void save(const std::filesystem::path& folder) = 0;
  virtual void load(const std::filesystem::path& folder) = 0;

  const void* table(std::string_view id) const override {
    static constexpr rd_policy functions{
        sizeof(rd_policy), c_begin, c_train, c_step, c_gradients, c_save, c_load};
    return id == RD_POLICY_ID ? &functions : nullptr;
  }

 private:
  static rd_status c_begin(void* self, bool keep_reference, const rd_error* error) {
    return detail::with_self<Policy>(self, error, [&](Policy& it) { it.begin(keep_reference); });
  }

  static rd_status c_train(
      void* self, const rd_call* call, const rd_objective* objective, const rd_error* error) {
    return detail::with_self<Policy>(self, error, [&](Policy& it) {
      Call wrapped(call);
      it.train(wrapped, Objective(objective));
    });
  }

  static rd_status c_step(
      void* self, const rd_update* update, double* norm, const rd_error* error) {
    return detail::with_self<Policy>(
        self, error, [&](Policy& it) { *norm = it.step(read_struct(update)); });
  }

  static rd_status c_gradients(void* self, const rd_sink* sink, const rd_error* error) {
    return detail::with_self<Policy>(self, error, [&](Policy& it) { put(sink, it.gradients()); });
  }

  static rd_status c_save(void* self, rd_text folder, const rd_error* error) {
    return detail::with_self<Policy>(self, error, [&](Policy& it) { it.save(view(folder)); });
  }

  static rd_status c_load(void* self, rd_text folder, const rd_error* error) {
    return detail::with_self<Policy>(self, error, [&](Policy& it) { it.load(view(folder)); });
  }
};

}  // namespace rd
