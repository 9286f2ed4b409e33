#include "model/layers.hpp"

#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/tensor.h>

namespace vlm {

Linear Linear::adaptable(
    const WeightSource& source, const std::string& name, int64_t inputs, int64_t outputs) {
  Linear layer;
  layer.weight_ = source.weight(name + ".weight", {outputs, inputs}, {Start::uniform, inputs});
  layer.adapter_ = source.adapter(name, inputs, outputs);
  return layer;
}

Linear Linear::biased(
    const WeightSource& source, const std::string& name, int64_t inputs, int64_t outputs) {
  Linear layer;
  layer.weight_ = source.weight(name + ".weight", {outputs, inputs}, {Start::uniform, inputs});
  layer.bias_ = source.weight(name + ".bias", {outputs}, {Start::uniform, inputs});
  return layer;
}

at::Tensor Linear::operator()(const at::Tensor& x) const {
  at::Tensor y = at::linear(x, weight_, bias_);
  if (adapter_.down.defined()) {
    y.addmm_(at::linear(x, adapter_.down), adapter_.up.t(), /*beta=*/1, adapter_.scale);
  }
  return y;
}

RmsNorm::RmsNorm(const WeightSource& source, const std::string& name, int64_t width, double epsilon)
    : weight_(source.weight(name + ".weight", {width}, {Start::ones})), epsilon_(epsilon) {}

at::Tensor RmsNorm::operator()(const at::Tensor& x) const {
  return at::rms_norm(x, weight_.sizes(), weight_, epsilon_);
}

LayerNorm::LayerNorm(
    const WeightSource& source, const std::string& name, int64_t width, double epsilon)
    : weight_(source.weight(name + ".weight", {width}, {Start::ones})),
      bias_(source.weight(name + ".bias", {width}, {Start::zeros})),
      epsilon_(epsilon) {}

at::Tensor LayerNorm::operator()(const at::Tensor& x) const {
  return at::layer_norm(x, weight_.sizes(), weight_, bias_, epsilon_);
}

at::Tensor to_tensor(std::span<const int64_t> values) {
  return at::tensor(at::IntArrayRef(values.data(), values.size()), at::kLong);
}

at::Tensor to_tensor(std::span<const float> values) {
  return at::tensor(at::ArrayRef<float>(values.data(), values.size()), at::kFloat);
}

}  // namespace vlm
