#include "model/attention.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/allclose.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <torch/csrc/autograd/autograd.h>

#include <numeric>

#include "model/fused.hpp"
#include "model/layers.hpp"
#include "targets.hpp"

namespace {

/// LibTorch's attention, for each query over the rows of keys and values that it is to see.
at::Tensor one_by_one(
    const at::Tensor& queries,
    const at::Tensor& keys,
    const at::Tensor& values,
    const std::vector<std::vector<int64_t>>& seen) {
  std::vector<at::Tensor> results;
  for (int64_t i = 0; i < queries.size(0); ++i) {
    const auto by_head = [&](const at::Tensor& rows) {
      const at::Tensor chosen = rows.index_select(0, vlm::to_tensor(seen[i])).to(at::kFloat);
      return chosen.repeat_interleave(queries.size(1) / rows.size(1), 1).transpose(0, 1);
    };
    const at::Tensor query = queries[i].unsqueeze(1);
    results.push_back(
        at::scaled_dot_product_attention(query, by_head(keys), by_head(values)).view({1, -1}));
  }
  return at::cat(results);
}

vlm::DecoderConfig some_heads() {
  const int64_t key_heads = *rc::gen::element(1, 2);
  return {
      .layers = 1,
      .heads = key_heads * *rc::gen::element(1, 3),
      .key_value_heads = key_heads,
      .head_size = *rc::gen::element(8, 16, 24, 64, 72, 80)};
}

/// Checks a result, and its gradients, against `one_by_one`.
void expect_alike(
    const vlm::TreeAttention& attend,
    const std::vector<std::vector<int64_t>>& seen,
    int64_t rows,
    const vlm::DecoderConfig& config,
    uint64_t seed) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  const auto draw = [&](int64_t length, int64_t count) {
    return at::randn({length, count, config.head_size}, generator).requires_grad_();
  };
  const at::Tensor queries = draw(std::ssize(seen), config.heads);
  const at::Tensor keys = draw(rows, config.key_value_heads);
  const at::Tensor values = draw(rows, config.key_value_heads);
  const at::Tensor incoming = draw(std::ssize(seen), config.heads).detach().flatten(1);
  const auto with_gradients = [&](const at::Tensor& result) {
    auto all = torch::autograd::grad({result}, {queries, keys, values}, {incoming});
    all.push_back(result);
    return all;
  };
  const auto expected = with_gradients(one_by_one(queries, keys, values, seen));
  const auto found = with_gradients(attend(queries, keys, values));
  for (size_t i = 0; i < expected.size(); ++i) {
    RC_ASSERT(found[i].sizes().vec() == expected[i].sizes().vec());
    RC_ASSERT(at::allclose(found[i], expected[i], 1e-4, 1e-5));
  }
}

}  // namespace

TEST_CASE("Attention on the tree equals LibTorch's on each path, and so do its gradients") {
  const EachTarget target;
  CHECK_PROPERTY([](uint64_t seed) {
    vlm::TokenTree tree;
    std::vector<vlm::Node> nodes;
    const int size = *rc::gen::inRange(1, 100);
    for (vlm::Node node = 0; node < size; ++node) {
      const bool continues = *rc::gen::inRange(0, 3) > 0;
      tree.branch(continues ? node - 1 : *rc::gen::inRange<vlm::Node>(-1, node), 0);
      if (node + 1 == size || *rc::gen::arbitrary<bool>()) {
        nodes.insert(nodes.begin() + *rc::gen::inRange<int64_t>(0, std::ssize(nodes) + 1), node);
      }
    }
    std::vector<std::vector<int64_t>> paths(nodes.size());
    std::ranges::transform(nodes, paths.begin(), [&](vlm::Node it) { return tree.path_to(it); });
    expect_alike(vlm::tree_attention(tree, nodes, at::kCPU), paths, size, some_heads(), seed);
  });
}

TEST_CASE("A tower's attention equals LibTorch's within each window, and so do its gradients") {
  const EachTarget target;
  CHECK_PROPERTY([](uint64_t seed) {
    const int64_t window = *rc::gen::inRange(1, 80);
    const int64_t rows = window * *rc::gen::element(1, 2);
    std::vector seen(rows, std::vector<int64_t>(window));
    for (int64_t row = 0; row < rows; ++row) {
      std::iota(seen[row].begin(), seen[row].end(), row - row % window);
    }
    vlm::DecoderConfig config = some_heads();
    config.key_value_heads = config.heads;
    const auto attend = [=](const auto&... inputs) {
      return vlm::fused::attend_to_all(inputs.unflatten(0, {-1, window}).transpose(1, 2)...)
          .transpose(1, 2)
          .reshape({rows, -1});
    };
    expect_alike(attend, seen, rows, config, seed);
  });
}

TEST_CASE("A large window takes that kernel, with LibTorch's result and gradients") {
  constexpr int64_t window = 529;
  const at::Generator generator = at::detail::createCPUGenerator(1);
  const at::Tensor inputs = at::randn({3, 2 * window, 2, 72}, generator);
  const at::Tensor incoming = at::randn({2 * window, 144}, generator);
  const auto in_type = [&](at::ScalarType type) {
    const at::Tensor all = inputs.to(type).detach().requires_grad_();
    const at::Tensor result = vlm::window_attention(all[0], all[1], all[2], window);
    result.backward(incoming.to(type));
    return at::cat({result.flatten(), all.grad().flatten()}).to(at::kFloat);
  };
  CHECK(at::allclose(in_type(at::kFloat), in_type(at::kDouble), 1e-4, 1e-5));
}

TEST_CASE("Attention over the cache equals LibTorch's over each row's prompt and reply") {
  const EachTarget target;
  CHECK_PROPERTY([](uint64_t seed, bool bf16) {
    constexpr int64_t slots = 80;
    const auto some_span = [] {
      const int64_t start = *rc::gen::resize(100, rc::gen::inRange<int64_t>(0, slots));
      return vlm::Span{
          start, *rc::gen::resize(100, rc::gen::inRange<int64_t>(1, slots - start + 1))};
    };
    std::vector<vlm::Context> contexts(*rc::gen::inRange(1, 9));
    std::vector<std::vector<int64_t>> seen;
    for (vlm::Context& context : contexts) {
      context = {some_span(), some_span()};
      std::vector<int64_t>& own = seen.emplace_back(context.prompt.size + context.reply.size);
      std::iota(own.begin(), own.end(), context.prompt.start);
      std::iota(own.begin() + context.prompt.size, own.end(), context.reply.start);
    }
    const vlm::DecoderConfig config = some_heads();
    const at::Generator generator = at::detail::createCPUGenerator(seed);
    const at::Tensor queries =
        at::randn({std::ssize(contexts), config.heads, config.head_size}, generator);
    const at::Tensor cache =
        at::randn({slots, config.key_value_heads, 2, config.head_size}, generator)
            .to(bf16 ? at::kBFloat16 : at::kFloat);
    const at::Tensor found = vlm::cache_attention(contexts, config, at::kCPU)(
        queries, cache.transpose(0, 1).contiguous());
    RC_ASSERT(
        at::allclose(
            found, one_by_one(queries, cache.select(2, 0), cache.select(2, 1), seen), 1e-4, 1e-5));
  });
}

TEST_CASE("The cache gives the first span that is free, and joins those that it gets back") {
  CHECK_PROPERTY([](const std::vector<uint8_t>& moves) {
    constexpr int64_t slots = 40;
    vlm::KvCache cache({some_heads()}, slots, at::kCPU);
    std::string map(slots, '.');
    std::vector<vlm::Span> held;
    for (const uint8_t move : moves) {
      if (move % 2 == 0 && !held.empty()) {
        const auto span = held.begin() + move / 2 % std::ssize(held);
        cache.release(*span);
        map.replace(span->start, span->size, span->size, '.');
        held.erase(span);
        continue;
      }
      const int64_t size = 1 + move / 2 % 15;
      const size_t expected = map.find(std::string(size, '.'));
      const std::optional<vlm::Span> span = cache.reserve(size);
      RC_ASSERT((span ? static_cast<size_t>(span->start) : std::string::npos) == expected);
      if (span) {
        map.replace(span->start, size, size, '#');
        held.push_back(*span);
      }
    }
  });
}
