// Plain loops, because a dense mask over a tree would spend most of its work on pairs of tokens
// that cannot see each other.
#include "model/attention.hpp"

#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <cmath>

namespace vlm {
namespace {

/// Head sizes are multiples of this, so that each loop below is whole vectors.
constexpr int64_t lanes = 8;
using Vector = float __attribute__((vector_size(lanes * sizeof(float)), aligned(4), may_alias));

#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))

/// A contiguous [rows, heads, head size] tensor.
struct Heads {
  explicit Heads(const at::Tensor& tensor)
      : data(reinterpret_cast<Vector*>(tensor.data_ptr<float>())),
        heads(tensor.size(1)),
        vectors(tensor.size(2) / lanes) {}

  Vector* at(int64_t row, int64_t head) const { return data + (row * heads + head) * vectors; }

  Vector* data;
  int64_t heads;
  int64_t vectors;
};

[[gnu::always_inline]] inline float dot(const Vector* a, const Vector* b, int64_t vectors) {
  Vector sum = a[0] * b[0];
  for (int64_t i = 1; i < vectors; ++i) {
    sum += a[i] * b[i];
  }
  sum += __builtin_shufflevector(sum, sum, 4, 5, 6, 7, 0, 1, 2, 3);
  sum += __builtin_shufflevector(sum, sum, 2, 3, 0, 1, 6, 7, 4, 5);
  return sum[0] + sum[1];
}

struct Problem {
  Heads queries;
  Heads keys;
  Heads values;
  std::span<const Node> parents;
  std::span<const Node> nodes;

  float scale() const { return 1 / std::sqrt(static_cast<float>(queries.vectors * lanes)); }
  int64_t shared_head(int64_t head) const { return head / (queries.heads / keys.heads); }
};

/// What one query attends to.
struct Path {
  std::vector<Node> nodes;
  std::vector<float> shares;

  void trace(const Problem& problem, int64_t row) {
    nodes.clear();
    for (Node node = problem.nodes[row]; node != TokenTree::root; node = problem.parents[node]) {
      nodes.push_back(node);
    }
    shares.resize(nodes.size());
  }

  [[gnu::always_inline]] void softmax(const Problem& problem, int64_t row, int64_t head) {
    const Vector* query = problem.queries.at(row, head);
    const int64_t shared = problem.shared_head(head);
    float highest = -INFINITY;
    for (size_t i = 0; i < nodes.size(); ++i) {
      shares[i] = dot(query, problem.keys.at(nodes[i], shared), problem.keys.vectors);
      highest = std::max(highest, shares[i]);
    }
    const float scale = problem.scale();
    float total = 0;
    for (float& share : shares) {
      share = std::exp((share - highest) * scale);
      total += share;
    }
    for (float& share : shares) {
      share *= 1 / total;
    }
  }

  /// Writes the sum of one head of the path's rows, weighted by `shares`.
  [[gnu::always_inline]] void blend(const Heads& rows, int64_t head, Vector* result) const {
    for (int64_t part = 0; part < rows.vectors; ++part) {
      Vector sum{};
      for (size_t i = 0; i < nodes.size(); ++i) {
        sum += shares[i] * rows.at(nodes[i], head)[part];
      }
      result[part] = sum;
    }
  }

  /// Adds `source`, weighted by `shares`, to one head of the path's rows.
  [[gnu::always_inline]] void spread(const Vector* source, Heads rows, int64_t head) const {
    for (int64_t part = 0; part < rows.vectors; ++part) {
      const Vector added = source[part];
      for (size_t i = 0; i < nodes.size(); ++i) {
        rows.at(nodes[i], head)[part] += shares[i] * added;
      }
    }
  }
};

VECTORISED void attend(const Problem& problem, const Heads& result, int64_t begin, int64_t end) {
  Path path;
  for (int64_t row = begin; row < end; ++row) {
    path.trace(problem, row);
    for (int64_t head = 0; head < result.heads; ++head) {
      path.softmax(problem, row, head);
      path.blend(problem.values, problem.shared_head(head), result.at(row, head));
    }
  }
}

struct Gradients {
  Heads result;
  Heads queries;
  Heads keys;
  Heads values;
};

VECTORISED void attend_backward(
    const Problem& problem,
    const Heads& result,
    const Gradients& gradients,
    int64_t first_head,
    int64_t end_head) {
  const float scale = problem.scale();
  Path path;
  for (int64_t row = 0; row < std::ssize(problem.nodes); ++row) {
    path.trace(problem, row);
    for (int64_t head = first_head; head < end_head; ++head) {
      const int64_t shared = problem.shared_head(head);
      const Vector* incoming = gradients.result.at(row, head);
      path.softmax(problem, row, head);
      path.spread(incoming, gradients.values, shared);

      // Each share becomes the gradient of its query-key product.
      const float mean = dot(incoming, result.at(row, head), result.vectors);
      for (size_t i = 0; i < path.nodes.size(); ++i) {
        const Vector* value = problem.values.at(path.nodes[i], shared);
        path.shares[i] *= (dot(incoming, value, result.vectors) - mean) * scale;
      }
      path.blend(problem.keys, shared, gradients.queries.at(row, head));
      path.spread(problem.queries.at(row, head), gradients.keys, shared);
    }
  }
}

/// The backward pass, as a node of autograd's graph.
struct AttentionBackward final : torch::autograd::Node {
  torch::autograd::variable_list apply(torch::autograd::variable_list&& incoming) override {
    const Problem problem{Heads(queries), Heads(keys), Heads(values), tree->parents(), nodes};
    const at::Tensor by_result = incoming[0].contiguous();
    torch::autograd::variable_list by{
        at::empty_like(queries), at::zeros_like(keys), at::zeros_like(values)};
    const Gradients gradients{Heads(by_result), Heads(by[0]), Heads(by[1]), Heads(by[2])};

    // One thread has all the queries of a key-value head, so the sums have a fixed order.
    const int64_t sharing = problem.queries.heads / problem.keys.heads;
    at::parallel_for(0, problem.keys.heads, 1, [&](int64_t begin, int64_t end) {
      attend_backward(problem, Heads(result), gradients, begin * sharing, end * sharing);
    });
    return by;
  }

  void release_variables() override { queries = keys = values = result = at::Tensor(); }

  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
  at::Tensor result;
  const TokenTree* tree = nullptr;
  std::vector<vlm::Node> nodes;
};

}  // namespace

at::Tensor tree_attention(
    const at::Tensor& queries,
    const at::Tensor& keys,
    const at::Tensor& values,
    const TokenTree& tree,
    std::span<const Node> nodes) {
  TORCH_INTERNAL_ASSERT(queries.is_contiguous() && keys.is_contiguous() && values.is_contiguous());
  const Problem problem{Heads(queries), Heads(keys), Heads(values), tree.parents(), nodes};
  const at::Tensor result = at::empty_like(queries);
  constexpr int64_t rows_worth_a_thread = 16;
  at::parallel_for(0, std::ssize(nodes), rows_worth_a_thread, [&](int64_t begin, int64_t end) {
    attend(problem, Heads(result), begin, end);
  });

  if (torch::autograd::compute_requires_grad(queries, keys, values)) {
    const auto backward = std::make_shared<AttentionBackward>();
    backward->queries = queries.detach();
    backward->keys = keys.detach();
    backward->values = values.detach();
    backward->result = result.detach();
    backward->tree = &tree;
    backward->nodes.assign(nodes.begin(), nodes.end());
    backward->set_next_edges(torch::autograd::collect_next_edges(queries, keys, values));
    torch::autograd::set_history(result, backward);
  }
  return result;
}

}  // namespace vlm
