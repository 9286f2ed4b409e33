// The CPU's kernels, on tensors. They compute in fp32, whatever the tensors' type.
#pragma once

#include "kernels/decoding.hpp"
#include "model/layers.hpp"

namespace vlm::fused {

/// Whether to use `linear`: on the CPU, for few rows, and within c10::InferenceMode. A pass of
/// training that merely keeps no gradients must round as the others do, and so does without.
bool suits_linear(int64_t rows, at::Device device);

/// [rows, inputs] to [rows, outputs] in fp32, with no gradient. `in_bf16` lets it round the
/// factors.
at::Tensor linear(
    const at::Tensor& x,
    const Matrix& weights,
    const Adapter& adapter,
    bool in_bf16,
    const at::Tensor& residual);

/// See Matrix::dense.
at::Tensor dequantize(const Matrix& matrix, at::ScalarType type);

/// `cache` is a layer of a KvCache.
void write_to_cache(
    const at::Tensor& cache,
    const at::Tensor& slots,
    const at::Tensor& keys,
    const at::Tensor& values);
at::Tensor attend_to_cache(
    std::span<const kernels::Context> contexts, const at::Tensor& queries, const at::Tensor& cache);

/// With no gradient.
at::Tensor rotate(const at::Tensor& heads, const Rotation& rotation);

/// Within each head of [windows, heads, patches, head size]. This and the rest are differentiable.
at::Tensor attend_to_all(
    const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values);
at::Tensor gelu_tanh(const at::Tensor& x);
at::Tensor swiglu(const at::Tensor& gate, const at::Tensor& up);
at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& weight, double epsilon);

}  // namespace vlm::fused
