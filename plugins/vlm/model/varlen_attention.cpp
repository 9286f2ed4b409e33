#include "model/varlen_attention.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/lerp.h>

#include "model/layers.hpp"

namespace vlm::varlen {
namespace {

/// Consecutive queries that attend to consecutive keys.
struct Sequence {
  int64_t queries;
  Span keys;
};

struct Attended {
  at::Tensor result;
  at::Tensor log_sum_exp;  ///< [queries, heads], unless it was causal.
};

/// Sequences, as the kernels take them. Their queries follow each other.
class Sequences {
 public:
  /// When `causal`, the keys follow each other too, and a sequence's last query sees its last key.
  Sequences(std::span<const Sequence> sequences, bool causal, at::Device device) : causal_(causal) {
    std::vector<int64_t> query_starts{0};
    std::vector<int64_t> key_starts;
    std::vector<int64_t> key_counts;
    std::vector<int64_t> owners;
    std::vector<int64_t> places;
    for (const auto& [queries, keys] : sequences) {
      for (int64_t place = 0; place < queries && !causal; ++place) {
        owners.push_back(std::ssize(key_starts));
        places.push_back(place);
      }
      query_starts.push_back(query_starts.back() + queries);
      key_starts.push_back(keys.start);
      key_counts.push_back(keys.size);
      most_queries_ = std::max(most_queries_, queries);
      most_keys_ = std::max(most_keys_, keys.size);
    }
    key_starts.push_back(sequences.back().keys.end());
    const auto in_32_bits = [&](const std::vector<int64_t>& numbers) {
      return upload(to_tensor(numbers).to(at::kInt), device);
    };
    query_starts_ = in_32_bits(query_starts);
    key_starts_ = in_32_bits(key_starts);
    if (!causal) {
      key_counts_ = in_32_bits(key_counts);
      owners_ = to_tensor(owners, device);
      places_ = to_tensor(places, device);
    }
  }

  Attended attend(
      const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) const {
    return values.scalar_type() == at::kFloat ? efficient(queries, keys, values)
                                              : flash(queries, keys, values);
  }

 private:
  Attended flash(
      const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) const {
    const auto outputs = at::_flash_attention_forward(
        queries,
        keys,
        values,
        query_starts_,
        key_starts_,
        most_queries_,
        most_keys_,
        /*dropout_p=*/0,
        causal_,
        /*return_debug_mask=*/false,
        /*scale=*/{},
        /*window_size_left=*/{},
        /*window_size_right=*/{},
        key_counts_);
    return {std::get<0>(outputs), causal_ ? at::Tensor() : std::get<1>(outputs).t()};
  }

  /// FlashAttention has no fp32. This kernel wants a key head for each query head.
  Attended efficient(
      const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) const {
    const int64_t sharing = queries.size(1) / keys.size(1);
    const auto for_each_head = [=](const at::Tensor& rows) {
      return rows.unsqueeze(2).expand({-1, -1, sharing, -1}).flatten(1, 2).unsqueeze(0);
    };
    constexpr int64_t causal_from_bottom_right = 2;
    const auto outputs = at::_efficient_attention_forward(
        queries.unsqueeze(0),
        for_each_head(keys),
        for_each_head(values),
        /*bias=*/{},
        query_starts_,
        key_starts_,
        most_queries_,
        most_keys_,
        /*dropout_p=*/0,
        causal_ ? causal_from_bottom_right : 0,
        /*compute_log_sumexp=*/true,
        /*scale=*/{},
        key_counts_);
    const at::Tensor by_sequence = std::get<1>(outputs).transpose(1, 2);
    return {
        std::get<0>(outputs).squeeze(0),
        causal_ ? at::Tensor() : by_sequence.index({owners_, places_})};
  }

  bool causal_;
  int64_t most_queries_ = 0;
  int64_t most_keys_ = 0;
  at::Tensor query_starts_;
  at::Tensor key_starts_;
  std::optional<at::Tensor> key_counts_;

  // For each query: its sequence, and its place in that.
  at::Tensor owners_;
  at::Tensor places_;
};

}  // namespace

// Each run of nodes in which one is the next one's parent is a sequence, whose keys are a copy of
// the path to its last node. Keys are small beside the other activations.
TreeAttention tree_attention(
    const TokenTree& tree, std::span<const Node> nodes, at::Device device) {
  std::vector<Sequence> sequences;
  std::vector<Node> paths;
  int64_t queries = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    ++queries;
    if (i + 1 == nodes.size() || tree.parents()[nodes[i + 1]] != nodes[i]) {
      const std::vector<Node> path = tree.path_to(nodes[i]);
      sequences.push_back({std::exchange(queries, 0), {std::ssize(paths), std::ssize(path)}});
      paths.insert(paths.end(), path.begin(), path.end());
    }
  }
  return [all = Sequences(sequences, /*causal=*/true, device), rows = to_tensor(paths, device)](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    const Attended attended =
        all.attend(queries, keys.index_select(0, rows), values.index_select(0, rows));
    return attended.result.flatten(1);
  };
}

// Each query is asked twice: with its group's over their prompt, which is so read once for all of
// them, and alone over its own reply. The heads that share a key head count as rows, for the same
// reason.
CacheAttention cache_attention(
    std::span<const Context> contexts, const DecoderConfig& config, at::Device device) {
  const int64_t sharing = config.heads / config.key_value_heads;
  std::vector<Sequence> sequences;
  for (const Context& context : contexts) {
    if (sequences.empty() || sequences.back().keys.start != context.prompt.start) {
      sequences.push_back({0, context.prompt});
    }
    sequences.back().queries += sharing;
  }
  for (const Context& context : contexts) {
    sequences.push_back({sharing, context.reply});
  }
  return [all = Sequences(sequences, /*causal=*/false, device), sharing](
             const at::Tensor& queries, const at::Tensor& cache) {
    const at::Tensor folded = queries.unflatten(1, {-1, sharing}).transpose(1, 2);
    const at::Tensor twice = folded.expand({2, -1, -1, -1, -1}).contiguous().flatten(0, 2);
    const at::Tensor by_slot = cache.transpose(0, 1);
    const Attended attended = all.attend(twice, by_slot.select(2, 0), by_slot.select(2, 1));
    const std::vector<at::Tensor> results = attended.result.chunk(2);
    const std::vector<at::Tensor> sums = attended.log_sum_exp.chunk(2);
    const at::Tensor reply_share = like((sums[1] - sums[0]).sigmoid_(), cache).unsqueeze(2);
    const at::Tensor merged = at::lerp(results[0], results[1], reply_share);
    return merged.unflatten(0, {-1, sharing}).transpose(1, 2).flatten(1);
  };
}

}  // namespace vlm::varlen
