#include "model/layers.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/tensor.h>

#include "model/backward.hpp"
#include "model/fused.hpp"

namespace vlm {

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

at::Tensor Linear::operator()(const at::Tensor& x) const {
  const bool is_fused = fused::suits_linear(x.size(0), x.device());
  at::Tensor y = is_fused ? fused::linear(x, weights_, adapter_, in_bf16_) : weights_.multiply(x);
  if (!is_fused && adapter_.down.defined()) {
    y.add_(Matrix{adapter_.up}.multiply(Matrix{adapter_.down}.multiply(x)), adapter_.scale);
  }
  return like(bias_.defined() ? y.add_(like(bias_, x)) : y, x);
}

RmsNorm::RmsNorm(const WeightSource& source, const std::string& name, int64_t width, double epsilon)
    : weight_(source.weight(name + ".weight", {width}, {Start::ones})), epsilon_(epsilon) {}

at::Tensor RmsNorm::operator()(const at::Tensor& x) const {
  if (x.is_cpu()) {
    return fused::rms_norm(x, weight_, epsilon_);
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
