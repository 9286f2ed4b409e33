#include "model/fused.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>

#include "kernels/attention.hpp"
#include "kernels/product.hpp"
#include "kernels/rows.hpp"
#include "model/backward.hpp"

namespace vlm::fused {
namespace {

at::Tensor empty_fp32(at::IntArrayRef shape) {
  return at::detail::empty_cpu(shape, at::kFloat);
}

at::Tensor dense_fp32(const at::Tensor& x) {
  return (x.scalar_type() == at::kFloat ? x : x.to(at::kFloat)).contiguous();
}

at::Tensor norm_weights(const at::Tensor& weight) {
  if (weight.scalar_type() == at::kFloat) {
    return weight;
  }
  // This is on the way of every decoding step, and `to` takes longer to start than this to end.
  at::Tensor wide = empty_fp32(weight.sizes());
  std::copy_n(weight.const_data_ptr<at::BFloat16>(), weight.numel(), wide.data_ptr<float>());
  return wide;
}

std::span<const float> numbers(const at::Tensor& dense) {
  return {dense.const_data_ptr<float>(), static_cast<size_t>(dense.numel())};
}

/// Null for an undefined tensor.
const float* numbers_if_any(const at::Tensor& dense) {
  return dense.defined() ? dense.const_data_ptr<float>() : nullptr;
}

kernels::CacheLayer describe_cache(const at::Tensor& cache) {
  TORCH_INTERNAL_ASSERT(cache.is_contiguous());
  return {
      cache.data_ptr(),
      cache.scalar_type() == at::kBFloat16,
      cache.size(0),
      cache.size(1),
      cache.size(3)};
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

/// Fills in the rest of `whole`.
at::Tensor product(const at::Tensor& inputs, const Matrix& weights, kernels::Product whole) {
  TORCH_INTERNAL_ASSERT(weights.inputs() == inputs.size(1));
  const at::Tensor result = empty_fp32({inputs.size(0), weights.outputs()});
  whole.inputs = inputs.const_data_ptr<float>();
  whole.weights = describe_weights(weights);
  whole.rows = result.size(0);
  whole.outputs = result.size(1);
  whole.result = result.data_ptr<float>();
  constexpr int64_t weights_worth_a_thread = 16384;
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
  const at::Tensor weights = norm_weights(weight);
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

std::vector<at::Tensor> swiglu_backward(
    const at::Tensor& gate, const at::Tensor& up, const at::Tensor& by_result) {
  const at::Tensor incoming = by_result.contiguous();
  std::vector<at::Tensor> by{empty_fp32(gate.sizes()), empty_fp32(gate.sizes())};
  for_each_row(gate, gate.size(1), [&](int64_t offset) {
    kernels::swiglu_backward(
        numbers(gate).subspan(offset, gate.size(1)),
        &numbers(up)[offset],
        &numbers(incoming)[offset],
        by[0].data_ptr<float>() + offset,
        by[1].data_ptr<float>() + offset);
  });
  return by;
}

/// Queries, keys and values, each a contiguous [windows, heads, patches, head size].
using Windows = std::array<at::Tensor, 3>;

kernels::Attention describe_head(const Windows& inputs, int64_t offset) {
  return {
      .queries = &numbers(inputs[0])[offset],
      .keys = &numbers(inputs[1])[offset],
      .values = &numbers(inputs[2])[offset],
      .heads = 1,
      .key_heads = 1,
      .head_size = inputs[0].size(3),
      .window = inputs[0].size(2)};
}

std::vector<at::Tensor> attend_to_all_backward(const Windows& inputs, const at::Tensor& by_result) {
  const at::Tensor incoming = by_result.contiguous();
  const at::IntArrayRef shape = incoming.sizes();
  std::vector<at::Tensor> by{empty_fp32(shape), at::zeros(shape), at::zeros(shape)};
  for_each_row(incoming, shape[2] * shape[3], [&](int64_t offset) {
    const kernels::AttentionGradients gradients{
        .result = &numbers(incoming)[offset],
        .queries = by[0].data_ptr<float>() + offset,
        .keys = by[1].data_ptr<float>() + offset,
        .values = by[2].data_ptr<float>() + offset};
    kernels::attend_backward(describe_head(inputs, offset), gradients, 0, 1);
  });
  return by;
}

}  // namespace

bool suits_linear(int64_t rows, at::Device device) {
  constexpr int64_t most_rows = 64;  // With more, BLAS is faster.
  return c10::InferenceMode::is_enabled() && device.is_cpu() && rows <= most_rows;
}

at::Tensor linear(
    const at::Tensor& x,
    const Matrix& weights,
    const Adapter& adapter,
    bool in_bf16,
    const at::Tensor& residual) {
  const at::Tensor inputs = dense_fp32(x);
  const at::Tensor added = residual.defined() ? dense_fp32(residual) : residual;
  const bool adapts = adapter.down.defined();
  const at::Tensor inner =
      adapts ? product(inputs, {adapter.down}, {.scale = static_cast<float>(adapter.scale)})
             : at::Tensor();
  return product(
      inputs,
      weights,
      {.inner = numbers_if_any(inner),
       .up = numbers_if_any(adapter.up),
       .rank = adapts ? inner.size(1) : 0,
       .scale = 1,
       .may_round = in_bf16,
       .residual = numbers_if_any(added)});
}

void write_to_cache(
    const at::Tensor& cache,
    const at::Tensor& slots,
    const at::Tensor& keys,
    const at::Tensor& values) {
  kernels::write_to_cache(
      describe_cache(cache),
      {slots.const_data_ptr<int64_t>(), static_cast<size_t>(slots.numel())},
      dense_fp32(keys).const_data_ptr<float>(),
      dense_fp32(values).const_data_ptr<float>());
}

at::Tensor attend_to_cache(
    std::span<const kernels::Context> contexts,
    const at::Tensor& queries,
    const at::Tensor& cache) {
  TORCH_INTERNAL_ASSERT(queries.is_contiguous());
  at::Tensor result = empty_fp32({queries.size(0), queries.size(1) * queries.size(2)});
  const kernels::Decoding decoding{
      .queries = queries.const_data_ptr<float>(),
      .cache = describe_cache(cache),
      .heads = queries.size(1),
      .contexts = contexts,
      .result = result.data_ptr<float>()};
  at::parallel_for(0, queries.size(0) * cache.size(0), 1, [&](int64_t begin, int64_t end) {
    kernels::attend_to_cache(decoding, begin, end);
  });
  return result;
}

at::Tensor attend_to_all(
    const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
  const Windows inputs{
      queries.detach().contiguous(), keys.detach().contiguous(), values.detach().contiguous()};
  at::Tensor result = empty_fp32(queries.sizes());
  auto* to = result.data_ptr<float>();
  // A head is cut into parts, as there may be more threads than heads.
  const int64_t parts = at::get_num_threads();
  at::parallel_for(0, result.size(0) * result.size(1) * parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t offset = task / parts * result.stride(1);
      kernels::attend(describe_head(inputs, offset), to + offset, task % parts, parts);
    }
  });
  if (compute_requires_grad(queries, keys, values)) {
    set_backward(result, std::bind_front(attend_to_all_backward, inputs), queries, keys, values);
  }
  return result;
}

at::Tensor gelu_tanh(const at::Tensor& x) {
  TORCH_INTERNAL_ASSERT(x.is_contiguous());
  at::Tensor result = empty_fp32(x.sizes());
  auto* to = result.data_ptr<float>();
  for_each_row(x, x.size(1), [&](int64_t offset) {
    kernels::gelu(numbers(x).subspan(offset, x.size(1)), to + offset);
  });
  if (compute_requires_grad(x)) {
    const auto backward = [input = x.detach()](const at::Tensor& by_result) {
      return std::vector{at::gelu_backward(by_result, input, "tanh")};
    };
    set_backward(result, backward, x);
  }
  return result;
}

at::Tensor swiglu(const at::Tensor& gate, const at::Tensor& up) {
  TORCH_INTERNAL_ASSERT(gate.is_contiguous() && up.is_contiguous());
  at::Tensor result = empty_fp32(gate.sizes());
  auto* to = result.data_ptr<float>();
  for_each_row(gate, gate.size(1), [&](int64_t offset) {
    kernels::swiglu(numbers(gate).subspan(offset, gate.size(1)), &numbers(up)[offset], to + offset);
  });
  if (compute_requires_grad(gate, up)) {
    set_backward(result, std::bind_front(swiglu_backward, gate.detach(), up.detach()), gate, up);
  }
  return result;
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
  const at::Tensor weights = norm_weights(weight);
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
  at::Tensor result = empty_fp32(heads.sizes());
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
  return result;
}

}  // namespace vlm::fused
