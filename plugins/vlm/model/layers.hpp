// The parts that the decoder and the tower are made of.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>

#include "model/config.hpp"
#include "model/matrix.hpp"

namespace vlm {

/// How a weight starts in a model made from scratch.
struct Start {
  enum Kind { zeros, ones, uniform, embedding } kind;
  int64_t inputs = 0;  ///< `uniform` is within 1 / sqrt(inputs), as in PyTorch's linear layers.
};

struct Adapter {
  at::Tensor down;  ///< PEFT's lora_A; undefined when the layer has no adapter.
  at::Tensor up;    ///< PEFT's lora_B.
  double scale = 0;
};

/// A layer asks for its weights by transformers' names. So its constructor is the one description
/// of them, whether they are read, drawn at random or shared with another copy of the model.
struct WeightSource {
  std::function<at::Tensor(const std::string& name, at::IntArrayRef shape, Start start)> weight;
  std::function<Adapter(const std::string& layer, int64_t inputs, int64_t outputs)> adapter;

  /// Those of a weight that is quantised. May be empty, or give an undefined tensor.
  std::function<at::Tensor(const std::string& name)> scales;

  bool in_bf16 = false;  ///< The model's dtype.

  Matrix matrix(const std::string& name, int64_t outputs, int64_t inputs, Start start) const {
    return {weight(name, {outputs, inputs}, start), scales ? scales(name) : at::Tensor()};
  }
};

class Linear {
 public:
  Linear() = default;
  Linear(Matrix weights, bool in_bf16) : weights_(std::move(weights)), in_bf16_(in_bf16) {}

  /// Each has the adapter that the source has for it.
  static Linear plain(
      const WeightSource& source, const std::string& name, int64_t inputs, int64_t outputs);

  static Linear biased(
      const WeightSource& source, const std::string& name, int64_t inputs, int64_t outputs);

  /// [rows, inputs] to [rows, outputs], plus any `residual`.
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& residual = {}) const;

  /// With so many more inputs and outputs, whose weights are 0. It must not be quantised.
  Linear padded(int64_t inputs, int64_t outputs) const;

 private:
  at::Tensor on_gpu(const at::Tensor& x, const at::Tensor& residual) const;

  Matrix weights_;
  bool in_bf16_ = false;
  at::Tensor bias_;
  Adapter adapter_;
};

class RmsNorm {
 public:
  RmsNorm(const WeightSource& source, const std::string& name, int64_t width, double epsilon);
  at::Tensor operator()(const at::Tensor& x) const;

 private:
  at::Tensor weight_;
  double epsilon_;
  bool in_bf16_;
};

class LayerNorm {
 public:
  LayerNorm(const WeightSource& source, const std::string& name, int64_t width, double epsilon);
  at::Tensor operator()(const at::Tensor& x) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  double epsilon_;
};

/// RoPE for some rows. It pairs each element of a head's first half with one of its second.
struct Rotation {
  at::Tensor cosines;
  at::Tensor signed_sines;

  /// `angles` is [rows, half a head].
  static Rotation by(const at::Tensor& angles);

  Rotation of_rows(const at::Tensor& rows) const;

  /// Turns [rows, heads, head size], in fp32. A GPU rounds the result to their type.
  at::Tensor operator()(const at::Tensor& heads) const;
};

at::Tensor gelu_tanh(const at::Tensor& x);

/// silu(gate) x up.
at::Tensor swiglu(const at::Tensor& gate, const at::Tensor& up);

/// One for each pair of `width` elements.
at::Tensor rotary_frequencies(double theta, int64_t width);

/// Attention within each run of `window` rows, from [rows, heads, head size] to [rows, width].
at::Tensor window_attention(
    const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values, int64_t window);

using Block = std::function<at::Tensor(const at::Tensor&)>;

/// `block(x)`. With gradient checkpointing only `x` is kept, and the backward pass runs the block
/// again, so whatever it refers to must live until then.
at::Tensor run_block(Block block, const at::Tensor& x, const Execution& execution);

inline at::ScalarType scalar_type(const Execution& execution) {
  return execution.bf16 ? at::kBFloat16 : at::kFloat;
}

/// From the CPU, without waiting for the device's queue.
inline at::Tensor upload(const at::Tensor& tensor, at::Device device) {
  return tensor.to(device, /*non_blocking=*/true);
}

at::Tensor to_tensor(std::span<const int64_t> values, at::Device device = at::kCPU);
at::Tensor to_tensor(std::span<const float> values, at::Device device = at::kCPU);

}  // namespace vlm
