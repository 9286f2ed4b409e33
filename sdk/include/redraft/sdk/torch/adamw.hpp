#pragma once

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/_foreach_zero.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>
#include <redraft/policy.h>

#include <cmath>
#include <ranges>
#include <redraft/sdk/torch/safetensors.hpp>

namespace rd::torch {

/// The gradients that a policy holds, and the optimiser that applies them. It allocates nothing
/// until training needs it, and running out of memory never leaves a change half made.
class AdamW {
 public:
  /// Changes the parameters in place.
  explicit AdamW(Tensors parameters) : parameters_(std::move(parameters)) {
    for (const auto& [name, parameter] : parameters_) {
      parameter.requires_grad_();
    }
  }

  const Tensors& parameters() const { return parameters_; }

  /// Turns the parameters to fp32 in place, as a narrower type would lose small updates. Call it
  /// before a forward pass that will be back-propagated; until then they take no more memory.
  void widen() {
    for (const auto& [name, parameter] : parameters_) {
      if (parameter.scalar_type() != at::kFloat) {
        parameter.set_data(parameter.detach().to(at::kFloat));
        is_widened_ = true;
      }
    }
  }

  /// Whether `widen` has changed any parameter's type.
  bool is_widened() const { return is_widened_; }

  at::Device device() const { return parameters_.begin()->second.device(); }

  /// Without making them, when there are none yet.
  const Tensors& held_gradients() const { return gradients_; }

  const Tensors& gradients() {
    if (gradients_.empty()) {
      widen();
      gradients_ = zeros("", device());
    }
    return gradients_;
  }

  /// Runs `backward`, and adds the gradients that it makes to those held: all of them or, if it
  /// throws, none. So a micro-batch that is tried again counts once.
  template <class Function>
  void accumulate(Function backward) {
    const Tensors& held = gradients();
    try {
      backward();
    } catch (...) {
      drop_fresh_gradients();
      throw;
    }
    std::vector<at::Tensor> sums;
    std::vector<at::Tensor> fresh;
    for (const auto& [name, parameter] : parameters_) {
      if (parameter.grad().defined()) {
        sums.push_back(held.at(name));
        fresh.push_back(parameter.grad());
      }
    }
    if (!sums.empty()) {
      at::_foreach_add_(sums, fresh);
    }
    drop_fresh_gradients();
  }

  /// See rd_policy::step.
  double step(const rd_update& update) {
    const at::NoGradGuard no_grad;
    const double norm = gradient_norm() * std::abs(update.gradient_scale);
    if (std::isfinite(norm)) {
      const double limit = update.max_gradient_norm;
      const double clipping = limit > 0 && norm > limit ? limit / norm : 1;
      apply(update, update.gradient_scale * clipping);
    }
    at::_foreach_zero_(listed(gradients_));
    return norm;
  }

  void reset() {
    gradients_.clear();
    state_.clear();
  }

  /// `step`, and `exp_avg.NAME` and `exp_avg_sq.NAME` for each parameter; empty before any step.
  const Tensors& state() const { return state_; }

  /// Takes over what `state` gave, and clears the gradients.
  void restore(Tensors state) {
    if (!state.empty()) {
      require_same_layout(state, zero_state(at::kMeta));
    }
    gradients_.clear();
    state_ = std::move(state);
  }

 private:
  static std::vector<at::Tensor> listed(const Tensors& tensors) {
    const auto values = tensors | std::views::values;
    return {values.begin(), values.end()};
  }

  Tensors zeros(const std::string& prefix, at::Device device) const {
    Tensors tensors;
    for (const auto& [name, parameter] : parameters_) {
      tensors[prefix + name] = at::zeros_like(parameter, device);
    }
    return tensors;
  }

  Tensors zero_state(at::Device device) const {
    Tensors state{{"step", at::scalar_tensor(0, device)}};
    state.merge(zeros("exp_avg.", device));
    state.merge(zeros("exp_avg_sq.", device));
    return state;
  }

  void drop_fresh_gradients() {
    for (const auto& [name, parameter] : parameters_) {
      parameter.mutable_grad().reset();
    }
  }

  double gradient_norm() {
    return at::stack(at::_foreach_norm(listed(gradients())))
        .cpu()
        .to(at::kDouble)
        .norm()
        .item<double>();
  }

  void apply(const rd_update& update, double gradient_scale) {
    if (state_.empty()) {
      state_ = zero_state(device());
    }
    const at::Tensor step = state_.at("step").add(1);
    const at::Tensor divisor = at::scalar_tensor(1 / gradient_scale, device());
    std::vector<at::Tensor> means;
    std::vector<at::Tensor> squares;
    for (const auto& [name, parameter] : parameters_) {
      means.push_back(state_.at("exp_avg." + name));
      squares.push_back(state_.at("exp_avg_sq." + name));
    }
    at::_fused_adamw_(
        listed(parameters_),
        listed(gradients_),
        means,
        squares,
        /*max_exp_avg_sqs=*/{},
        std::vector(parameters_.size(), step),
        update.learning_rate,
        update.beta1,
        update.beta2,
        update.weight_decay,
        update.epsilon,
        /*amsgrad=*/false,
        /*maximize=*/false,
        divisor);
    state_.at("step") = step;
  }

  Tensors parameters_;
  Tensors gradients_;
  Tensors state_;
  bool is_widened_ = false;
};

}  // namespace rd::torch
