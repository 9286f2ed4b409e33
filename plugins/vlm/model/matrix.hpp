// A linear layer's weights or an embedding table, as it is stored.
#pragma once

#include <ATen/core/Tensor.h>

namespace vlm {

/// [outputs, inputs], either plain or quantised. In a quantised one, each run of
/// `quantization_group` weights is one bf16 scale times signed codes. With 8 bits a byte is a code.
/// With 4, a group's first half, plus 8, is in the low bits of its bytes, and its second in the
/// high.
struct Matrix {
  at::Tensor numbers;  ///< The weights, or the codes.
  at::Tensor scales;   ///< [outputs, groups]; undefined in a plain matrix.

  /// Rounds each weight to the nearest code. Reads `weights` a block at a time.
  static Matrix quantized(const at::Tensor& weights, int bits, at::Device device);

  bool is_quantized() const { return scales.defined(); }
  int64_t outputs() const { return numbers.size(0); }
  int64_t inputs() const;

  /// The rows that `ids` names.
  Matrix select(const at::Tensor& ids) const;

  /// The weights that it stands for, in `type`.
  at::Tensor dense(at::ScalarType type) const;

  /// `x` times its transpose, from [rows, inputs] to [rows, outputs], in the type of `x`.
  /// Differentiable. Weights that are stored in fewer bits than `x` must be frozen: they are
  /// widened a block at a time, and again in the backward pass.
  at::Tensor multiply(const at::Tensor& x) const;
};

/// `tensor` in the type of `x`. Trained weights stay in fp32, and are rounded where they are used.
inline at::Tensor like(const at::Tensor& tensor, const at::Tensor& x) {
  const bool differs = tensor.defined() && tensor.scalar_type() != x.scalar_type();
  return differs ? tensor.to(x.scalar_type()) : tensor;
}

}  // namespace vlm
