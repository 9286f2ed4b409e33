#include "model/layers.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/tensor.h>

#include "model/backward.hpp"
#include "model/fused.hpp"

namespace vlm {
namespace {

/// A bf16 model's trained weights are rounded even for the fp32 activations of decoding on a CPU,
/// so that it replies as its export does.
at::Tensor as_used(const at::Tensor& weight, bool in_bf16) {
  const bool is_trained = weight.defined() && weight.scalar_type() == at::kFloat;
  return in_bf16 && is_trained ? weight.to(at::kBFloat16) : weight;
}

}  // namespace

Linear Linear::plain(
    const WeightSource& source, const std::string& name, int64_t inputs, int64_t outputs) {
  Linear layer(
      source.matrix(name + ".weight", outputs, inputs, {Start::uniform, inputs}), source.in_bf16);
  layer.adapter_ = source.adapter(name, inputs, outputs);
  return layer;
}

Linear Linear::biased(
    const WeightSource& source, const std::string& name, int64_t inputs, int64_t outputs) {
  Linear layer = plain(source, name, inputs, outputs);
  layer.bias_ = source.weight(name + ".bias", {outputs}, {Start::uniform, inputs});
  return layer;
}

at::Tensor Linear::operator()(const at::Tensor& x, const at::Tensor& residual) const {
  const auto plus = [&](const at::Tensor& y, const at::Tensor& term) {
    return term.defined() ? y.add_(like(term, x)) : y;
  };
  if (fused::suits_linear(x.size(0), x.device())) {
    const Matrix weights{as_used(weights_.numbers, in_bf16_), weights_.scales};
    const at::Tensor y = fused::linear(x, weights, adapter_, in_bf16_, residual);
    return like(plus(y, as_used(bias_, in_bf16_)), x);
  }
  const at::Tensor y = weights_.multiply(x);
  if (adapter_.down.defined()) {
    y.add_(Matrix{adapter_.up}.multiply(Matrix{adapter_.down}.multiply(x)), adapter_.scale);
  }
  return plus(plus(y, bias_), residual);
}

RmsNorm::RmsNorm(const WeightSource& source, const std::string& name, int64_t width, double epsilon)
    : weight_(source.weight(name + ".weight", {width}, {Start::ones})),
      epsilon_(epsilon),
      in_bf16_(source.in_bf16) {}

at::Tensor RmsNorm::operator()(const at::Tensor& x) const {
  if (x.is_cpu()) {
    return fused::rms_norm(x, as_used(weight_, in_bf16_), epsilon_);
  }
  return at::rms_norm(x, weight_.sizes(), like(weight_, x), epsilon_);
}

LayerNorm::LayerNorm(
    const WeightSource& source, const std::string& name, int64_t width, double epsilon)
    : weight_(source.weight(name + ".weight", {width}, {Start::ones})),
      bias_(source.weight(name + ".bias", {width}, {Start::zeros})),
      epsilon_(epsilon) {}

at::Tensor LayerNorm::operator()(const at::Tensor& x) const {
  return at::layer_norm(x, weight_.sizes(), like(weight_, x), like(bias_, x), epsilon_);
}

Rotation Rotation::by(const at::Tensor& angles) {
  const at::Tensor cosines = angles.unsqueeze(1).cos();
  const at::Tensor sines = angles.unsqueeze(1).sin();
  return {at::cat({cosines, cosines}, 2), at::cat({-sines, sines}, 2)};
}

Rotation Rotation::of_rows(const at::Tensor& rows) const {
  return {cosines.index_select(0, rows), signed_sines.index_select(0, rows)};
}

at::Tensor Rotation::operator()(const at::Tensor& heads) const {
  if (heads.is_cpu()) {
    return fused::rotate(heads, *this);
  }
  const at::Tensor wide = like(heads, cosines);
  const at::Tensor swapped = wide.unflatten(2, {2, -1}).flip(2).flatten(2);
  return (wide * cosines).addcmul_(swapped, signed_sines);
}

at::Tensor swiglu(const at::Tensor& gate, const at::Tensor& up) {
  const bool is_fused = gate.is_cpu() && gate.scalar_type() == at::kFloat;
  return is_fused ? fused::swiglu(gate, up) : at::silu(gate) * up;
}

at::Tensor rotary_frequencies(double theta, int64_t width) {
  return at::pow(theta, at::arange(0, width, 2, at::kFloat) / width).reciprocal();
}

at::Tensor window_attention(
    const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values, int64_t window) {
  const auto batched = [=](const at::Tensor& rows) {
    return rows.unflatten(0, {-1, window}).transpose(1, 2);
  };
  const at::Tensor mixed =
      at::scaled_dot_product_attention(batched(queries), batched(keys), batched(values));
  return mixed.transpose(1, 2).reshape({queries.size(0), -1});
}

at::Tensor run_block(Block block, const at::Tensor& x, const Execution& execution) {
  if (!execution.gradient_checkpointing || !at::GradMode::is_enabled()) {
    return block(x);
  }
  const at::NoGradGuard no_grad;
  at::Tensor result = block(x);
  // The block's weights get their gradients from the inner pass.
  const auto recompute = [block = std::move(block),
                          input = x.detach()](const at::Tensor& by_result) {
    const at::AutoGradMode with_gradients(true);
    const at::Tensor leaf = input.detach().requires_grad_();
    block(leaf).backward(by_result);
    return std::vector{leaf.grad()};
  };
  set_backward(result, recompute, x);
  return result;
}

at::Tensor to_tensor(std::span<const int64_t> values, at::Device device) {
  return upload(at::tensor(at::IntArrayRef(values.data(), values.size()), at::kLong), device);
}

at::Tensor to_tensor(std::span<const float> values, at::Device device) {
  return upload(at::tensor(at::ArrayRef<float>(values.data(), values.size()), at::kFloat), device);
}

}  // namespace vlm
