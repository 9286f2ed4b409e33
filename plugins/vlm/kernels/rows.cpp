#include "kernels/rows.hpp"

#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rows.cpp"
#include <hwy/foreach_target.h>
// These must follow it.
#include <hwy/contrib/dot/dot-inl.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vlm::kernels::HWY_NAMESPACE {
namespace {

// The compiler vectorises the plain loops, for each target in turn.
float inverse_rms(const Norm& norm) {
  const float squares = hn::Dot::Compute<0>(floats, norm.row, norm.row, norm.weights.size());
  return 1 / std::sqrt(squares / static_cast<float>(norm.weights.size()) + norm.epsilon);
}

void norm_forward(const Norm& norm, float* result) {
  const float scale = inverse_rms(norm);
  const float* row = norm.row;
  const std::span<const float> weights = norm.weights;
#pragma omp simd
  for (size_t i = 0; i < weights.size(); ++i) {
    result[i] = row[i] * scale * weights[i];
  }
}

void norm_backward(const Norm& norm, const float* by_result, float* by_row, float* by_weights) {
  const float scale = inverse_rms(norm);
  const float* row = norm.row;
  const std::span<const float> weights = norm.weights;
  float along_row = 0;
#pragma omp simd reduction(+ : along_row)
  for (size_t i = 0; i < weights.size(); ++i) {
    along_row += by_result[i] * weights[i] * row[i];
  }
  along_row *= scale * scale / static_cast<float>(weights.size());
#pragma omp simd
  for (size_t i = 0; i < weights.size(); ++i) {
    by_row[i] = (by_result[i] * weights[i] - row[i] * along_row) * scale;
    by_weights[i] += by_result[i] * row[i] * scale;
  }
}

void rotate_heads(
    std::span<const float> heads,
    std::span<const float> cosines,
    const float* signed_sines,
    float* result) {
  const size_t half = cosines.size() / 2;
  for (size_t first = 0; first < heads.size(); first += cosines.size()) {
    const float* head = &heads[first];
#pragma omp simd
    for (size_t i = 0; i < half; ++i) {
      const size_t other = i + half;
      result[first + i] = head[i] * cosines[i] + head[other] * signed_sines[i];
      result[first + other] = head[other] * cosines[other] + head[i] * signed_sines[other];
    }
  }
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector one = hn::Set(floats, 1);
  return hn::Div(one, hn::Add(one, hn::Exp(floats, hn::Min(hn::Neg(x), hn::Set(floats, 50)))));
}

void gate_forward(std::span<const float> gate, const float* up, float* result) {
  for_each_vector(std::ssize(gate), [&](int64_t i, int64_t count) __attribute__((always_inline)) {
    const Vector x = load(&gate[i], count);
    store(hn::Mul(hn::Mul(x, sigmoid(x)), load(up + i, count)), result + i, count);
  });
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
void gelu_forward(std::span<const float> row, float* result) {
  const Vector linear = hn::Set(floats, 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const Vector cubic = hn::Mul(linear, hn::Set(floats, 0.044715));
  for_each_vector(std::ssize(row), [&](int64_t i, int64_t count) __attribute__((always_inline)) {
    const Vector x = load(&row[i], count);
    const Vector open = sigmoid(hn::Mul(x, hn::MulAdd(hn::Mul(x, x), cubic, linear)));
    store(hn::Mul(x, open), result + i, count);
  });
}

void gate_backward(
    std::span<const float> gate,
    const float* up,
    const float* by_result,
    float* by_gate,
    float* by_up) {
  for_each_vector(std::ssize(gate), [&](int64_t i, int64_t count) __attribute__((always_inline)) {
    const Vector x = load(&gate[i], count);
    const Vector incoming = load(by_result + i, count);
    const Vector open = sigmoid(x);
    const Vector silu = hn::Mul(x, open);
    const Vector slope = hn::MulAdd(silu, hn::Sub(hn::Set(floats, 1), open), open);
    store(hn::Mul(hn::Mul(incoming, slope), load(up + i, count)), by_gate + i, count);
    store(hn::Mul(incoming, silu), by_up + i, count);
  });
}

}  // namespace
}  // namespace vlm::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vlm::kernels {

HWY_EXPORT(norm_forward);
HWY_EXPORT(norm_backward);
HWY_EXPORT(rotate_heads);
HWY_EXPORT(gate_forward);
HWY_EXPORT(gate_backward);
HWY_EXPORT(gelu_forward);

void normalise(const Norm& norm, float* result) {
  HWY_DYNAMIC_DISPATCH(norm_forward)(norm, result);
}

void normalise_backward(
    const Norm& norm, const float* by_result, float* by_row, float* by_weights) {
  HWY_DYNAMIC_DISPATCH(norm_backward)(norm, by_result, by_row, by_weights);
}

void rotate(
    std::span<const float> heads,
    std::span<const float> cosines,
    const float* signed_sines,
    float* result) {
  HWY_DYNAMIC_DISPATCH(rotate_heads)(heads, cosines, signed_sines, result);
}

void swiglu(std::span<const float> gate, const float* up, float* result) {
  HWY_DYNAMIC_DISPATCH(gate_forward)(gate, up, result);
}

void gelu(std::span<const float> row, float* result) {
  HWY_DYNAMIC_DISPATCH(gelu_forward)(row, result);
}

void swiglu_backward(
    std::span<const float> gate,
    const float* up,
    const float* by_result,
    float* by_gate,
    float* by_up) {
  HWY_DYNAMIC_DISPATCH(gate_backward)(gate, up, by_result, by_gate, by_up);
}

}  // namespace vlm::kernels
#endif
