#include "model/layers.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/gelu.h>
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

bool is_fp32_on_cpu(const at::Tensor& x) {
  return x.is_cpu() && x.scalar_type() == at::kFloat;
}

/// The operators widen and round as they go, which saves a pass for each.
at::Tensor rotate_on_gpu(const at::Tensor& heads, const Rotation& rotation) {
  at::Tensor swapped = heads.unflatten(2, {2, -1}).flip(2).flatten(2);
  return at::addcmul_out(swapped, heads * rotation.cosines, swapped, rotation.signed_sines);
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

Linear Linear::padded(int64_t inputs, int64_t outputs) const {
  const auto pad = [](const at::Tensor& tensor, at::IntArrayRef ends) {
    return tensor.defined() ? at::constant_pad_nd(tensor, ends) : tensor;
  };
  Linear layer = *this;
  layer.weights_.numbers = pad(as_used(weights_.numbers, in_bf16_), {0, inputs, 0, outputs});
  layer.bias_ = pad(bias_, {0, outputs});
  layer.adapter_.down = pad(adapter_.down, {0, inputs});
  layer.adapter_.up = pad(adapter_.up, {0, 0, 0, outputs});
  return layer;
}

// Sums cost a GPU as much as products do, unless the products make them. The large product comes
// last, since its arithmetic hides the reading of what it is added to.
at::Tensor Linear::on_gpu(const at::Tensor& x, const at::Tensor& residual) const {
  const at::Tensor bias = like(bias_, x);
  const at::Tensor start =
      residual.defined() ? (bias.defined() ? residual + bias : residual) : bias;
  const auto product_on_start = [&](const at::Tensor& left, const at::Tensor& right, double scale) {
    return start.defined()
               ? start.addmm(left, right, /*beta=*/1, scale)
               : left.new_empty({left.size(0), right.size(1)}).addmm_(left, right, 0, scale);
  };
  at::Tensor y;
  if (adapter_.down.defined()) {
    y = product_on_start(
        x.mm(like(adapter_.down, x).t()), like(adapter_.up, x).t(), adapter_.scale);
  }
  if (weights_.is_quantized()) {
    const at::Tensor& rest = y.defined() ? y : start;
    return rest.defined() ? weights_.multiply(x).add_(rest) : weights_.multiply(x);
  }
  const at::Tensor factor = like(weights_.numbers, x).t();
  return y.defined() ? y.addmm_(x, factor) : product_on_start(x, factor, 1);
}

at::Tensor Linear::operator()(const at::Tensor& x, const at::Tensor& residual) const {
  if (!x.is_cpu()) {
    return on_gpu(x, residual);
  }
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
  const auto rotate = heads.is_cpu() ? fused::rotate : rotate_on_gpu;
  if (!compute_requires_grad(heads)) {
    return rotate(heads, *this);
  }
  const at::Tensor result = rotate(heads.detach(), *this).detach();
  const auto turn_back = [*this, rotate, type = heads.scalar_type()](const at::Tensor& by_result) {
    return std::vector{rotate(by_result, {cosines, signed_sines.neg()}).to(type)};
  };
  set_backward(result, turn_back, heads);
  return result;
}

at::Tensor gelu_tanh(const at::Tensor& x) {
  return is_fp32_on_cpu(x) ? fused::gelu_tanh(x) : at::gelu(x, "tanh");
}

at::Tensor swiglu(const at::Tensor& gate, const at::Tensor& up) {
  return is_fp32_on_cpu(gate) ? fused::swiglu(gate, up) : at::silu(gate) * up;
}

at::Tensor rotary_frequencies(double theta, int64_t width) {
  return at::pow(theta, at::arange(0, width, 2, at::kFloat) / width).reciprocal();
}

at::Tensor window_attention(
    const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values, int64_t window) {
  const auto batched = [=](const at::Tensor& rows) {
    return rows.unflatten(0, {-1, window}).transpose(1, 2);
  };
  // LibTorch's multiplies with MKL, which leaves AVX-512 unused on AMD's processors. In a small
  // window that hardly shows, and in a huge one our kernel's keys fall out of the cache.
  const bool suits_ours = window >= 512 && window <= 16384 && queries.size(2) % 8 == 0;
  const at::Tensor mixed =
      is_fp32_on_cpu(queries) && suits_ours
          ? fused::attend_to_all(batched(queries), batched(keys), batched(values))
          : at::scaled_dot_product_attention(batched(queries), batched(keys), batched(values));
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
