#include "model/fused.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>

#include "kernels/product.hpp"
#include "kernels/rows.hpp"
#include "model/backward.hpp"

namespace vlm::fused {
namespace {

at::Tensor dense_fp32(const at::Tensor& x) {
  return (x.scalar_type() == at::kFloat ? x : x.to(at::kFloat)).contiguous();
}

at::Tensor empty_fp32(at::IntArrayRef shape) {
  return at::detail::empty_cpu(shape, at::kFloat);
}

std::span<const float> numbers(const at::Tensor& dense) {
  return {dense.const_data_ptr<float>(), static_cast<size_t>(dense.numel())};
}

kernels::Weights describe_weights(const Matrix& matrix) {
  using kernels::Format;
  const at::Tensor& numbers = matrix.numbers;
  TORCH_INTERNAL_ASSERT(numbers.is_contiguous());
  const int64_t width = matrix.inputs();
  if (!matrix.is_quantized()) {
    const Format format = numbers.scalar_type() == at::kFloat ? Format::fp32 : Format::bf16;
    return {format, numbers.const_data_ptr(), nullptr, width};
  }
  const Format format = numbers.size(1) == width ? Format::int8 : Format::int4;
  return {format, numbers.const_data_ptr(), matrix.scales.const_data_ptr(), width};
}

/// `inner` and `up` are an adapter's two factors, or undefined.
at::Tensor product(
    const at::Tensor& inputs,
    const Matrix& weights,
    double scale,
    bool may_round,
    const at::Tensor& inner = {},
    const at::Tensor& up = {}) {
  TORCH_INTERNAL_ASSERT(weights.inputs() == inputs.size(1));
  const at::Tensor result = empty_fp32({inputs.size(0), weights.outputs()});
  const kernels::Product whole{
      .inputs = inputs.const_data_ptr<float>(),
      .weights = describe_weights(weights),
      .inner = up.defined() ? inner.const_data_ptr<float>() : nullptr,
      .up = up.defined() ? up.const_data_ptr<float>() : nullptr,
      .rank = up.defined() ? up.size(1) : 0,
      .scale = static_cast<float>(scale),
      .may_round = may_round,
      .rows = result.size(0),
      .outputs = result.size(1),
      .result = result.data_ptr<float>()};
  constexpr int64_t weights_worth_a_thread = 4096;
  const int64_t grain = weights_worth_a_thread / weights.inputs() + 1;
  at::parallel_for(0, whole.outputs, grain, [&](int64_t begin, int64_t end) {
    kernels::multiply(whole, begin, end);
  });
  return result;
}

/// Calls `visit` with the offset of each run of `width` numbers.
template <class Visit>
void for_each_row(const at::Tensor& x, int64_t width, Visit visit) {
  constexpr int64_t numbers_worth_a_thread = 16384;
  const int64_t grain = numbers_worth_a_thread / width + 1;
  at::parallel_for(0, x.numel() / width, grain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      visit(row * width);
    }
  });
}

std::vector<at::Tensor> rms_norm_backward(
    const at::Tensor& x, const at::Tensor& weight, float epsilon, const at::Tensor& by_result) {
  const at::Tensor rows = dense_fp32(x);
  const at::Tensor weights = dense_fp32(like(weight, x));
  const at::Tensor incoming = dense_fp32(by_result);
  const at::Tensor by_rows = empty_fp32(x.sizes());
  // Each thread has its own sums, a cache line apart.
  const at::Tensor by_weights = at::zeros({at::get_num_threads(), weight.numel() + 16});
  for_each_row(rows, weight.numel(), [&](int64_t offset) {
    kernels::normalise_backward(
        {rows.const_data_ptr<float>() + offset, numbers(weights), epsilon},
        incoming.const_data_ptr<float>() + offset,
        by_rows.data_ptr<float>() + offset,
        by_weights.data_ptr<float>() + at::get_thread_num() * by_weights.size(1));
  });
  return {like(by_rows, x), like(by_weights.narrow(1, 0, weight.numel()).sum(0), weight)};
}

}  // namespace

bool suits_linear(int64_t rows, at::Device device) {
  constexpr int64_t most_rows = 64;  // With more, BLAS is faster.
  return c10::InferenceMode::is_enabled() && device.is_cpu() && rows <= most_rows;
}

at::Tensor linear(
    const at::Tensor& x, const Matrix& weights, const Adapter& adapter, bool in_bf16) {
  const at::Tensor inputs = dense_fp32(x);
  if (!adapter.down.defined()) {
    return product(inputs, weights, 1, in_bf16);
  }
  const at::Tensor inner = product(inputs, {adapter.down}, adapter.scale, /*may_round=*/false);
  return product(inputs, weights, 1, in_bf16, inner, adapter.up);
}

at::Tensor dequantize(const Matrix& matrix, at::ScalarType type) {
  at::Tensor result = at::detail::empty_cpu({matrix.outputs(), matrix.inputs()}, type);
  const kernels::Weights weights = describe_weights(matrix);
  void* written = result.data_ptr();
  at::parallel_for(0, matrix.outputs(), 64, [&](int64_t begin, int64_t end) {
    kernels::dequantize(weights, begin, end, type == at::kBFloat16, written);
  });
  return result;
}

at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& weight, double epsilon) {
  const auto floor = static_cast<float>(epsilon);
  const at::Tensor rows = dense_fp32(x);
  const at::Tensor weights = dense_fp32(like(weight, x));
  const at::Tensor wide = empty_fp32(x.sizes());
  const float* from = rows.const_data_ptr<float>();
  auto* to = wide.data_ptr<float>();
  const std::span<const float> scales = numbers(weights);
  for_each_row(rows, weight.numel(), [&](int64_t offset) {
    kernels::normalise({from + offset, scales, floor}, to + offset);
  });

  const at::Tensor result = like(wide, x);
  if (compute_requires_grad(x, weight)) {
    const auto backward = std::bind_front(rms_norm_backward, x.detach(), weight.detach(), floor);
    set_backward(result, backward, x, weight);
  }
  return result;
}

at::Tensor rotate(const at::Tensor& heads, const Rotation& rotation) {
  const at::Tensor inputs = dense_fp32(heads);
  const at::Tensor result = empty_fp32(heads.sizes());
  TORCH_INTERNAL_ASSERT(rotation.cosines.is_contiguous() && rotation.signed_sines.is_contiguous());
  const std::span<const float> from = numbers(inputs);
  const std::span<const float> cosines = numbers(rotation.cosines);
  const std::span<const float> sines = numbers(rotation.signed_sines);
  auto* to = result.data_ptr<float>();
  const int64_t count = heads.size(1);
  const int64_t size = heads.size(2);
  for_each_row(inputs, count * size, [&](int64_t offset) {
    kernels::rotate(
        from.subspan(offset, count * size),
        cosines.subspan(offset / count, size),
        &sines[offset / count],
        to + offset);
  });

  if (compute_requires_grad(heads)) {
    const auto turn_back = [rotation, type = heads.scalar_type()](const at::Tensor& by_result) {
      return std::vector{
          rotate(by_result, {rotation.cosines, rotation.signed_sines.neg()}).to(type)};
    };
    set_backward(result, turn_back, heads);
  }
  return result;
}

}  // namespace vlm::fused
