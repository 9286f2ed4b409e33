// A linear layer on a few rows, for the CPU.
#pragma once

#include <cstdint>

namespace vlm::kernels {

enum class Format { fp32, bf16, int8, int4 };

/// This many weights of a row share a scale.
constexpr int64_t quantization_group = 32;

/// Contiguous rows of `width` weights. model/matrix.hpp describes the quantised formats.
struct Weights {
  Format format;
  const void* numbers;
  const void* scales;
  int64_t width;
};

/// `scale` x (inputs x weights + inner x up), each with the second factor transposed.
struct Product {
  const float* inputs;  ///< [rows, the weights' width]
  Weights weights;
  const float* inner;  ///< [rows, rank]
  const float* up;     ///< [outputs, rank]
  int64_t rank;        ///< 0 without an adapter.
  float scale;
  bool may_round;  ///< The inputs and weights, to bf16, where the processor multiplies that faster.
  int64_t rows;
  int64_t outputs;
  const float* residual;  ///< Added to the result; may be null.
  float* result;          ///< [rows, outputs]
};

/// Writes the outputs from `begin` to `end`. None depends on the range, or on another row.
void multiply(const Product& product, int64_t begin, int64_t end);

/// Writes the quantised rows from `begin` to `end` into the same rows of `result`, in fp32 or bf16.
void dequantize(const Weights& weights, int64_t begin, int64_t end, bool to_bf16, void* result);

}  // namespace vlm::kernels
