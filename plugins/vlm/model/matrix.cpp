#include "model/matrix.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/bitwise_right_shift.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/where.h>

#include "model/backward.hpp"
#include "model/config.hpp"
#include "model/fused.hpp"

namespace vlm {
namespace {

/// `x` times the transpose of `weights`, with no gradient.
at::Tensor times_transpose(const at::Tensor& x, const at::Tensor& weights) {
  // For fp32 LibTorch calls MKL, which on AMD's processors is less than half as fast as oneDNN.
  // That compiles a kernel for each new shape, which only a large product repays.
  constexpr int64_t worth_compiling = 1 << 23;
  if (!x.is_cpu() || x.scalar_type() != at::kFloat ||
      x.size(0) * weights.numel() < worth_compiling) {
    return x.detach().mm(weights.detach().t());
  }
  static const c10::OperatorHandle linear =
      c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_linear_pointwise", "");
  torch::jit::Stack stack{
      x.detach(), weights.detach(), {}, "none", c10::List<std::optional<at::Scalar>>(), {}};
  linear.callBoxed(stack);
  return stack.front().toTensor();
}

at::Tensor multiply_plain(const at::Tensor& x, const at::Tensor& weights) {
  at::Tensor result = times_transpose(x, weights);
  if (compute_requires_grad(x, weights)) {
    // The input is kept only for a weight that is trained.
    const auto backward = [by_input = x.requires_grad(),
                           input = weights.requires_grad() ? x.detach() : at::Tensor(),
                           factor = weights.detach()](const at::Tensor& by_result) {
      return std::vector{
          by_input ? times_transpose(by_result, factor.t()) : at::Tensor(),
          input.defined() ? by_result.t().mm(input) : at::Tensor()};
    };
    set_backward(result, backward, x, weights);
  }
  return result;
}

/// Calls `visit` with the first row and the size of each block.
template <class Visit>
void for_each_block(int64_t outputs, int64_t inputs, at::Device device, Visit visit) {
  const int64_t rows = std::max<int64_t>(weights_in_block(device.is_cpu()) / inputs, 1);
  for (int64_t first = 0; first < outputs; first += rows) {
    visit(first, std::min(rows, outputs - first));
  }
}

Matrix block_of(const Matrix& matrix, int64_t first, int64_t count) {
  return {
      matrix.numbers.narrow(0, first, count),
      matrix.is_quantized() ? matrix.scales.narrow(0, first, count) : at::Tensor()};
}

at::Tensor multiply_by_blocks(const at::Tensor& x, const Matrix& matrix) {
  std::vector<at::Tensor> parts;
  for_each_block(matrix.outputs(), matrix.inputs(), x.device(), [&](int64_t first, int64_t count) {
    parts.push_back(times_transpose(x, block_of(matrix, first, count).dense(x.scalar_type())));
  });
  return parts.size() == 1 ? parts.front() : at::cat(parts, 1);
}

std::vector<at::Tensor> backward_by_blocks(const Matrix& matrix, const at::Tensor& by_result) {
  at::Tensor sum;  // In fp32, as the head has a hundred blocks.
  const auto add = [&](int64_t first, int64_t count) {
    const at::Tensor weights = block_of(matrix, first, count).dense(by_result.scalar_type());
    const at::Tensor part = times_transpose(by_result.narrow(1, first, count), weights.t());
    sum = sum.defined() ? sum.add_(part) : part.to(at::kFloat);
  };
  for_each_block(matrix.outputs(), matrix.inputs(), by_result.device(), add);
  return {like(sum, by_result)};
}

}  // namespace

Matrix Matrix::quantized(const at::Tensor& weights, int bits, at::Device device) {
  const int64_t outputs = weights.size(0);
  const int64_t inputs = weights.size(1);
  const Matrix matrix{
      at::empty({outputs, inputs * bits / 8}, at::device(device).dtype(at::kChar)),
      at::empty({outputs, inputs / quantization_group}, at::device(device).dtype(at::kBFloat16))};
  const int lowest = -(1 << (bits - 1));
  for_each_block(outputs, inputs, device, [&](int64_t first, int64_t count) {
    const at::Tensor groups = weights.narrow(0, first, count)
                                  .to(device)
                                  .to(at::kFloat)
                                  .view({count, -1, quantization_group});
    // The weight of the largest size gets the lowest code, which has no positive twin.
    const at::Tensor least = groups.amin(2, /*keepdim=*/true);
    const at::Tensor most = groups.amax(2, /*keepdim=*/true);
    const at::Tensor scales = (at::where(most > -least, most, least) / lowest).to(at::kBFloat16);
    const at::Tensor divisors = scales.to(at::kFloat).masked_fill_(scales == 0, 1);
    at::Tensor codes = (groups / divisors).round_().clamp_(lowest, -lowest - 1);
    if (bits == 4) {
      const std::vector<at::Tensor> halves = codes.chunk(2, 2);
      codes = (halves[0] + 8).add_(halves[1], 16);
    }
    const Matrix block = block_of(matrix, first, count);
    block.numbers.copy_(codes.flatten(1));
    block.scales.copy_(scales.squeeze(2));
  });
  return matrix;
}

int64_t Matrix::inputs() const {
  return is_quantized() ? scales.size(1) * quantization_group : numbers.size(1);
}

Matrix Matrix::select(const at::Tensor& ids) const {
  return {
      numbers.index_select(0, ids), is_quantized() ? scales.index_select(0, ids) : at::Tensor()};
}

at::Tensor Matrix::dense(at::ScalarType type) const {
  if (!is_quantized()) {
    return numbers.to(type);
  }
  if (numbers.is_cpu()) {
    return fused::dequantize(*this, type);
  }
  at::Tensor codes = numbers.unflatten(1, {scales.size(1), -1});
  if (codes.size(2) < quantization_group) {
    codes = at::cat({codes.bitwise_and(15).sub_(8), at::bitwise_right_shift(codes, 4)}, 2);
  }
  return (codes * scales.to(type).unsqueeze(2)).flatten(1);
}

at::Tensor Matrix::multiply(const at::Tensor& x) const {
  if (numbers.element_size() >= x.element_size()) {
    return multiply_plain(x, like(numbers, x));
  }
  TORCH_INTERNAL_ASSERT(!compute_requires_grad(numbers));
  at::Tensor result = multiply_by_blocks(x, *this);
  if (compute_requires_grad(x)) {
    set_backward(result, std::bind_front(backward_by_blocks, *this), x);
  }
  return result;
}

}  // namespace vlm
