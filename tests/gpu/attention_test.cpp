// LibTorch's CUDA attention operators, used as vlm/chat uses them, against the CPU's attention.
// On a real GPU this checks that the fake's stand-ins are true to them.
#include <ATen/ATen.h>

#include <catch2/generators/catch_generators.hpp>

#include "gpu/visit.hpp"

using namespace redraft;
using namespace redraft::testing;

namespace {

constexpr int64_t head_size = 16;

struct Packing {
  std::vector<int32_t> query_starts;
  std::vector<int32_t> key_starts;
  std::vector<int32_t> key_counts;  ///< Empty when each sequence's keys end at the next one's.
  bool causal;
};

struct Attended {
  at::Tensor output;       ///< [queries, heads, size]
  at::Tensor log_sum_exp;  ///< [heads, queries]
};

/// Flash attention for bf16, and efficient attention for fp32.
Attended attend_on_gpu(const at::Tensor& q, at::Tensor k, at::Tensor v, const Packing& packing) {
  const auto upload = [&](const std::vector<int32_t>& numbers) {
    return numbers.empty() ? std::nullopt : std::optional(at::tensor(numbers).to(q.device()));
  };
  const auto q_starts = upload(packing.query_starts);
  const auto k_starts = upload(packing.key_starts);
  const auto k_counts = upload(packing.key_counts);
  if (q.dtype() == at::kBFloat16) {
    const auto results = at::_flash_attention_forward(
        q,
        k,
        v,
        q_starts,
        k_starts,
        q.size(0),
        k.size(0),
        0,
        packing.causal,
        false,
        {},
        {},
        {},
        k_counts);
    return {std::get<0>(results), std::get<1>(results)};
  }
  if (const int64_t repeats = q.size(1) / k.size(1); repeats > 1) {
    k = k.repeat_interleave(repeats, 1);
    v = v.repeat_interleave(repeats, 1);
  }
  const auto results = at::_efficient_attention_forward(
      q.unsqueeze(0),
      k.unsqueeze(0),
      v.unsqueeze(0),
      {},
      q_starts,
      k_starts,
      q.size(0),
      k.size(0),
      0,
      packing.causal ? 2 : 0,
      true,
      {},
      k_counts);
  std::vector<at::Tensor> parts;
  for (int64_t i = 0; i + 1 < std::ssize(packing.query_starts); ++i) {
    const int64_t count = packing.query_starts[i + 1] - packing.query_starts[i];
    parts.push_back(std::get<1>(results)[i].narrow(1, 0, count));
  }
  return {std::get<0>(results)[0], at::cat(parts, 1)};
}

/// As one sequence, under a dense mask.
Attended attend_on_cpu(const at::Tensor& q, at::Tensor k, at::Tensor v, const Packing& packing) {
  const at::Tensor mask = at::full({q.size(0), k.size(0)}, -INFINITY);
  for (size_t i = 0; i + 1 < packing.query_starts.size(); ++i) {
    const int32_t first = packing.key_starts[i];
    const int32_t end =
        packing.key_counts.empty() ? packing.key_starts[i + 1] : first + packing.key_counts[i];
    for (int32_t row = packing.query_starts[i]; row < packing.query_starts[i + 1]; ++row) {
      const int32_t later_queries = packing.query_starts[i + 1] - 1 - row;
      mask[row].slice(0, first, end - (packing.causal ? later_queries : 0)).zero_();
    }
  }
  k = k.repeat_interleave(q.size(1) / k.size(1), 1);
  v = v.repeat_interleave(q.size(1) / v.size(1), 1);
  const at::Tensor scores = at::einsum("qhd,khd->hqk", {q, k}) / std::sqrt(head_size) + mask;
  return {at::einsum("hqk,khd->qhd", {scores.softmax(2), v}), scores.logsumexp(2)};
}

/// Numbers that `type` holds exactly, in fp32 on the CPU.
at::Tensor noise(at::IntArrayRef sizes, at::ScalarType type) {
  return at::randn(sizes).to(type).to(at::kFloat);
}

bool is_near(const at::Tensor& found, const at::Tensor& expected) {
  const double tolerance = found.dtype() == at::kBFloat16 ? 3e-2 : 1e-3;
  return found.cpu().to(at::kFloat).allclose(expected, tolerance, tolerance);
}

class OnGpu {
 public:
  OnGpu() {
    if (visit.device.is_cpu()) {
      SKIP("The CPU has no such operators.");
    }
    at::manual_seed(0);
  }

  const Visit visit{"attention", true};
};

}  // namespace

TEST_CASE_METHOD(OnGpu, "causal attention ends at each sequence's last key, and has a gradient") {
  const at::ScalarType type = GENERATE(at::kBFloat16, at::kFloat);
  const Packing packing{{0, 40, 43, 44}, {0, 40, 83, 124}, {}, true};
  std::vector<at::Tensor> here{
      noise({44, 4, head_size}, type),
      noise({124, 2, head_size}, type),
      noise({124, 2, head_size}, type)};
  std::vector<at::Tensor> there;
  for (at::Tensor& tensor : here) {
    there.push_back(tensor.to(visit.device, type).requires_grad_());
    tensor.requires_grad_();
  }
  const Attended found = attend_on_gpu(there[0], there[1], there[2], packing);
  const Attended expected = attend_on_cpu(here[0], here[1], here[2], packing);
  CHECK(is_near(found.output, expected.output));
  CHECK(is_near(found.log_sum_exp, expected.log_sum_exp));

  const at::Tensor gradient = noise(here[0].sizes(), type);
  found.output.backward(gradient.to(visit.device, type));
  expected.output.backward(gradient);
  for (size_t i = 0; i < here.size(); ++i) {
    CHECK(is_near(there[i].grad(), here[i].grad()));
  }
}

TEST_CASE_METHOD(OnGpu, "sequences may find their keys anywhere in a pool") {
  const at::ScalarType type = GENERATE(at::kBFloat16, at::kFloat);
  const Packing packing{{0, 35, 35, 42, 49}, {60, 7, 0, 30, 0}, {33, 5, 1, 9}, false};
  const at::Tensor query = noise({49, 2, head_size}, type);
  const at::Tensor pool = noise({100, 2, 2, head_size}, type);
  const at::Tensor moved = pool.to(visit.device, type);
  const Attended found =
      attend_on_gpu(query.to(visit.device, type), moved.select(1, 0), moved.select(1, 1), packing);
  const Attended expected = attend_on_cpu(query, pool.select(1, 0), pool.select(1, 1), packing);
  CHECK(is_near(found.output, expected.output));
  CHECK(is_near(found.log_sum_exp, expected.log_sum_exp));
}

TEST_CASE_METHOD(OnGpu, "attention refuses heads that it has no kernel for") {
  const at::ScalarType type = GENERATE(at::kBFloat16, at::kFloat);
  const Packing packing{{0, 3}, {0, 3}, {}, false};
  const at::TensorOptions options = at::device(visit.device).dtype(type);
  const at::Tensor odd = at::zeros({3, 2, 6}, options);
  CHECK_THROWS(attend_on_gpu(odd, odd, odd, packing));
  const at::Tensor strided = at::zeros({3, head_size, 8}, options).mT();
  CHECK_THROWS(attend_on_gpu(strided, strided, strided, packing));
}
