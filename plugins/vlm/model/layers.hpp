// The parts that the decoder and the tower are made of.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>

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
};

class Linear {
 public:
  /// With no bias, and the adapter that the source has for it.
  static Linear adaptable(
      const WeightSource& source, const std::string& name, int64_t inputs, int64_t outputs);

  static Linear biased(
      const WeightSource& source, const std::string& name, int64_t inputs, int64_t outputs);

  /// [rows, inputs] to [rows, outputs].
  at::Tensor operator()(const at::Tensor& x) const;

 private:
  at::Tensor weight_;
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

at::Tensor to_tensor(std::span<const int64_t> values);
at::Tensor to_tensor(std::span<const float> values);

}  // namespace vlm
