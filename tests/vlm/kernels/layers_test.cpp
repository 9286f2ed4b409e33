#include "model/layers.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>

#include "model/fused.hpp"
#include "targets.hpp"

namespace {

class RandomTensors {
 public:
  explicit RandomTensors(uint64_t seed) : generator_(at::detail::createCPUGenerator(seed)) {}

  at::Tensor operator()(at::IntArrayRef shape) const { return at::randn(shape, generator_); }

  /// With an adapter unless `rank` is 0.
  vlm::WeightSource weights(int64_t rank = 0) const {
    return {
        [this](const std::string&, at::IntArrayRef shape, vlm::Start) { return (*this)(shape); },
        [this, rank](const std::string&, int64_t inputs, int64_t outputs) {
          return rank == 0 ? vlm::Adapter()
                           : vlm::Adapter{(*this)({rank, inputs}), (*this)({outputs, rank}), 0.25};
        }};
  }

 private:
  at::Generator generator_;
};

/// To the rounding of `type`, as a share of the largest element.
void require_close(const at::Tensor& found, const at::Tensor& expected, at::ScalarType type) {
  RC_ASSERT(found.sizes().vec() == expected.sizes().vec());
  RC_ASSERT(found.scalar_type() == expected.scalar_type());
  const double largest = std::max(expected.abs().max().item<double>(), 1.0);
  const double limit = type == at::kFloat ? 1e-5 : 3e-2;
  RC_ASSERT(found.sub(expected).abs().max().item<double>() <= limit * largest);
}

void require_close_with_gradients(
    const at::Tensor& found, const at::Tensor& expected, const std::vector<at::Tensor>& inputs) {
  const at::ScalarType type = inputs.front().scalar_type();
  require_close(found, expected, type);
  const at::Tensor incoming = RandomTensors(1)(found.sizes()).to(found.scalar_type());
  const auto by_found = torch::autograd::grad({found}, inputs, {incoming});
  const auto by_expected = torch::autograd::grad({expected}, inputs, {incoming});
  for (size_t i = 0; i < inputs.size(); ++i) {
    require_close(by_found[i], by_expected[i], type);
  }
}

at::ScalarType either_type() {
  return *rc::gen::arbitrary<bool>() ? at::kFloat : at::kBFloat16;
}

int64_t up_to(int64_t most) {
  return *rc::gen::resize(100, rc::gen::inRange<int64_t>(1, most + 1));
}

}  // namespace

TEST_CASE("A linear layer on few rows equals LibTorch's, with any bias, adapter and residual") {
  const EachTarget target;
  CHECK_PROPERTY([](uint64_t seed, bool biased) {
    const RandomTensors random(seed);
    const int64_t inputs = up_to(100);
    const auto make = biased ? vlm::Linear::biased : vlm::Linear::plain;
    const int64_t rank = *rc::gen::element(0, 3, 16);
    const int64_t outputs = up_to(200);
    const vlm::Linear layer = make(random.weights(rank), "", inputs, outputs);
    const at::Tensor x = random({up_to(64), inputs}).to(either_type());
    const at::Tensor plain = layer(x);
    const at::Tensor residual = vlm::like(random({x.size(0), outputs}), x);
    const c10::InferenceMode without_autograd;
    RC_ASSERT(vlm::fused::suits_linear(x.size(0), x.device()));
    require_close(layer(x), plain, x.scalar_type());
    require_close(layer(x, residual), plain.add(residual), x.scalar_type());
  });
}

TEST_CASE("The fused norm, rotation, SwiGLU and GELU equal LibTorch's, and so do their gradients") {
  const EachTarget target;
  CHECK_PROPERTY([](uint64_t seed) {
    const RandomTensors random(seed);
    const int64_t rows = up_to(200);
    const int64_t half = up_to(40);
    const at::Tensor x = random({rows, up_to(3), 2 * half}).to(either_type()).requires_grad_();
    const at::Tensor weight = random({2 * half}).requires_grad_();
    require_close_with_gradients(
        vlm::fused::rms_norm(x, weight, 0.1),
        at::rms_norm(x, weight.sizes(), vlm::like(weight, x), 0.1),
        {x, weight});

    const at::Tensor angles = random({rows, 1, half});
    const std::vector<at::Tensor> halves = x.to(at::kFloat).chunk(2, 2);
    const at::Tensor first = halves[0].mul(angles.cos()).sub(halves[1].mul(angles.sin()));
    const at::Tensor second = halves[1].mul(angles.cos()).add(halves[0].mul(angles.sin()));
    const vlm::Rotation rotation = vlm::Rotation::by(angles.squeeze(1));
    require_close_with_gradients(rotation(x), at::cat({first, second}, 2), {x});

    const at::Tensor gate = random({rows, half}).mul(*rc::gen::element(1, 100)).requires_grad_();
    const at::Tensor up = random({rows, half}).requires_grad_();
    require_close_with_gradients(vlm::swiglu(gate, up), at::silu(gate).mul(up), {gate, up});
    require_close_with_gradients(vlm::gelu_tanh(gate), at::gelu(gate, "tanh"), {gate});
  });
}

TEST_CASE("A group's largest weight gets the lowest code, and the others the nearest") {
  const EachTarget target;
  const at::Tensor weights = at::zeros({2, 32});
  weights[0].narrow(0, 14, 5).copy_(at::tensor({4.0F, -3.9F, 1.2F, -0.2F, 0.3F}));
  const auto rounded = [&](int bits) {
    const at::Tensor dense = vlm::Matrix::quantized(weights, bits, at::kCPU).dense(at::kFloat);
    CHECK(
        dense.count_nonzero().item<int64_t>() ==
        dense[0].narrow(0, 14, 5).count_nonzero().item<int64_t>());
    const float* first = dense.const_data_ptr<float>() + 14;
    return std::vector(first, first + 5);
  };
  CHECK(rounded(4) == std::vector{4.0F, -3.5F, 1.0F, 0.0F, 0.5F});  // In steps of 4 / 8.
  CHECK(rounded(8) == std::vector{4.0F, -125.0F / 32, 38.0F / 32, -6.0F / 32, 10.0F / 32});
}

TEST_CASE("A quantised or bf16 matrix multiplies as the weights that it stands for") {
  const EachTarget target;
  CHECK_PROPERTY([](uint64_t seed) {
    const RandomTensors random(seed);
    const int bits = *rc::gen::element(4, 8, 16);
    const at::Tensor weights = random({up_to(70), 32 * up_to(4)});
    const vlm::Matrix matrix = bits == 16 ? vlm::Matrix{weights.to(at::kBFloat16)}
                                          : vlm::Matrix::quantized(weights, bits, at::kCPU);
    const double step = weights.abs().max().item<double>() / (1 << (std::min(bits, 8) - 1));
    RC_ASSERT(matrix.dense(at::kFloat).sub(weights).abs().max().item<double>() <= 1.5 * step);
    RC_ASSERT(matrix.dense(at::kBFloat16).equal(matrix.dense(at::kFloat).to(at::kBFloat16)));

    const at::Tensor x = random({up_to(20), weights.size(1)}).to(either_type()).requires_grad_();
    const at::Tensor expected = x.mm(matrix.dense(x.scalar_type()).t());
    require_close_with_gradients(matrix.multiply(x), expected, {x});
    const c10::InferenceMode without_autograd;
    require_close(
        vlm::Linear(matrix, x.scalar_type() == at::kBFloat16)(x), expected, x.scalar_type());
  });
}

TEST_CASE("Large products, which go by blocks and through oneDNN, equal LibTorch's") {
  const RandomTensors random(0);
  const at::Tensor x = random({5, 1024}).requires_grad_();
  const at::Tensor weights =
      random({vlm::weights_in_block(true) / 1024 + 3, 1024}).requires_grad_();
  const vlm::Matrix quantized = vlm::Matrix::quantized(weights.detach(), 4, at::kCPU);
  require_close_with_gradients(vlm::Matrix{weights}.multiply(x), x.mm(weights.t()), {x, weights});
  require_close_with_gradients(quantized.multiply(x), x.mm(quantized.dense(at::kFloat).t()), {x});
  const at::Tensor last = weights.detach().narrow(0, -1, 1);
  CHECK(quantized.dense(at::kFloat)[-1].equal(
      vlm::Matrix::quantized(last, 4, at::kCPU).dense(at::kFloat)[0]));
}
