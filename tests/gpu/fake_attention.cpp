// The fake GPU's stand-ins for LibTorch's two CUDA attention operators, in their variable-length
// forms. They refuse what PyTorch 2.10's refuse, and also what those take on trust and then get
// wrong. Whatever the real kernels leave unwritten is NaN here.
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/ones.h>
#include <torch/library.h>

#include <cmath>

#include "gpu/fake_cuda.hpp"

namespace redraft::testing {

namespace {

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;
using MaybeInteger = std::optional<int64_t>;

int64_t round_up(int64_t number, int64_t step) {
  return (number + step - 1) / step * step;
}

bool is_given(const MaybeTensor& tensor) {
  return tensor && tensor->defined();
}

Tensor unwritten_like(const Tensor& tensor) {
  return at::full_like(tensor, NAN);
}

struct Rows {
  /// Those of `packed` [rows, heads, size], as a view [heads, count, size] on the CPU.
  Tensor of(const Tensor& packed) const {
    return unmask(packed).narrow(0, first, count).transpose(0, 1);
  }

  int64_t first;
  int64_t count;
};

struct Sequence {
  int64_t index;
  Rows queries;
  Rows keys;
};

/// Attention over packed sequences. A causal mask is aligned with each one's last key.
struct Attention {
  void find_sequences(
      const MaybeTensor& query_starts,
      const MaybeTensor& key_starts,
      const MaybeTensor& key_counts,
      int64_t most_queries,
      int64_t most_keys) {
    TORCH_CHECK(is_given(query_starts), name, ": the fake GPU has only the variable-length form");
    count = query_starts->numel() - 1;
    TORCH_CHECK(count > 0 && count <= 65535, name, " takes 1 to 65,535 sequences, not ", count);
    const int32_t* q = integers(query_starts, count + 1);
    const int32_t* k = integers(key_starts, count + 1);
    reads_cache = is_given(key_counts);
    const int32_t* used = reads_cache ? integers(key_counts, count) : nullptr;
    for (int64_t i = 0; i < count; ++i) {
      const Rows queries{q[i], q[i + 1] - q[i]};
      const Rows keys{k[i], used != nullptr ? used[i] : k[i + 1] - k[i]};
      check_rows(queries, query, most_queries, "queries");
      check_rows(keys, key, most_keys, "keys");
      TORCH_CHECK(!causal || queries.count <= keys.count, name, ": a causal query sees no key");
      sequences.push_back({i, queries, keys});
    }
  }

  const int32_t* integers(const MaybeTensor& tensor, int64_t size) const {
    TORCH_CHECK(
        is_given(tensor) && tensor->device() == query.device() && tensor->dtype() == at::kInt &&
            tensor->is_contiguous() && tensor->sizes() == at::IntArrayRef{size},
        name,
        c10::str(" needs its offsets or lengths as ", size, " contiguous int32 on the GPU"));
    return unmask(*tensor).const_data_ptr<int32_t>();
  }

  void check_rows(Rows rows, const Tensor& packed, int64_t most, const char* what) const {
    TORCH_CHECK(
        rows.first >= 0 && rows.count >= 0 && rows.first + rows.count <= packed.size(0),
        c10::str(name, ": a sequence lies outside the ", what));
    TORCH_CHECK(rows.count <= most, name, ": a sequence has more ", what, " than the stated most");
  }

  void check_tensors() const {
    for (const Tensor& tensor : {query, key, value}) {
      TORCH_CHECK(tensor.device() == query.device(), name, " got tensors of two devices");
      TORCH_CHECK(tensor.dtype() == query.dtype(), name, " got tensors of two types");
      TORCH_CHECK(tensor.dim() == 3, name, " got a tensor of the wrong rank");
      TORCH_CHECK(tensor.size(2) == query.size(2), name, " got heads of two sizes");
      TORCH_CHECK(tensor.stride(2) == 1, name, " needs a contiguous last dimension");
      for (const int64_t step : {tensor.storage_offset(), tensor.stride(0), tensor.stride(1)}) {
        TORCH_CHECK(
            step * tensor.element_size() % 16 == 0, name, " reads 16 aligned bytes at once");
      }
    }
    TORCH_CHECK(key.sizes() == value.sizes(), name, " needs a value for each key");
    TORCH_CHECK(query.size(1) % key.size(1) == 0, name, ": key heads must divide query heads");
  }

  void report() const {
    int64_t pairs = 0;
    for (const auto& [index, queries, keys] : sequences) {
      pairs += queries.count * keys.count - (causal ? queries.count * (queries.count - 1) / 2 : 0);
    }
    trace(
        {.name = name,
         .shapes = {query.sizes(), key.sizes()},
         .pairs = pairs * query.size(1),
         .reads_cache = reads_cache});
  }

  /// In fp32, with each head repeated for the query heads that share it.
  Tensor read(Rows rows, const Tensor& packed) const {
    const Tensor part = rows.of(packed).to(at::kFloat);
    const int64_t repeats = query.size(1) / packed.size(1);
    return repeats == 1 ? part : part.repeat_interleave(repeats, 0);
  }

  double factor() const { return scale.value_or(1 / std::sqrt(query.size(2))); }

  /// [heads, queries, keys]
  Tensor scores(const Sequence& it) const {
    Tensor all = read(it.queries, query).bmm(read(it.keys, key).mT()).mul_(factor());
    if (causal) {
      const Tensor pairs = at::ones({it.queries.count, it.keys.count}, at::kBool);
      all.masked_fill_(pairs.triu(it.keys.count - it.queries.count + 1), -INFINITY);
    }
    return all;
  }

  /// `log_sum_exp` gives a sequence's place in that output, as a view [heads, queries].
  void forward(const Tensor& output, const auto& log_sum_exp, float when_no_keys) const {
    report();
    for (const Sequence& it : sequences) {
      if (it.keys.count == 0) {
        it.queries.of(output).zero_();
        log_sum_exp(it).fill_(when_no_keys);
      } else if (it.queries.count > 0) {
        const Tensor all = scores(it);
        const Tensor weights = all.softmax(2);
        it.queries.of(output).copy_(weights.bmm(read(it.keys, value)));
        log_sum_exp(it).copy_(all.amax(2).sub_(weights.amax(2).log_()));
      }
    }
  }

  /// Like the real kernels, it trusts the output and the log-sum-exp that it is given.
  std::array<Tensor, 3> backward(
      const Tensor& gradient, const Tensor& output, const auto& log_sum_exp) const {
    for (const Tensor& tensor : {gradient, output}) {
      TORCH_CHECK(
          tensor.device() == query.device() && tensor.dtype() == query.dtype() &&
              tensor.sizes() == query.sizes(),
          c10::str(name, " needs an output and a gradient that are like the queries"));
    }
    report();
    const std::array results{unwritten_like(query), unwritten_like(key), unwritten_like(value)};
    const auto by_key_head = [&](const Tensor& all) {
      return all.unflatten(0, {key.size(1), query.size(1) / key.size(1)}).sum(1);
    };
    for (const Sequence& it : sequences) {
      const Tensor weights = scores(it).sub_(log_sum_exp(it).unsqueeze(2)).exp_();
      const Tensor incoming = read(it.queries, gradient);
      const Tensor mean = incoming.mul(read(it.queries, output)).sum(2, /*keepdim=*/true);
      const Tensor of_scores =
          incoming.bmm(read(it.keys, value).mT()).sub_(mean).mul_(weights).mul_(factor());
      it.queries.of(results[0]).copy_(of_scores.bmm(read(it.keys, key)));
      it.keys.of(results[1]).copy_(by_key_head(of_scores.mT().bmm(read(it.queries, query))));
      it.keys.of(results[2]).copy_(by_key_head(weights.mT().bmm(incoming)));
    }
    return results;
  }

  const char* name;
  Tensor query;  ///< These three are [rows, heads, size].
  Tensor key;
  Tensor value;
  bool causal;
  std::optional<double> scale;
  bool reads_cache = false;
  int64_t count = 0;
  std::vector<Sequence> sequences;
};

void check_flash(const Attention& attention) {
  attention.check_tensors();
  const Tensor& query = attention.query;
  TORCH_CHECK(
      query.dtype() == at::kHalf || query.dtype() == at::kBFloat16,
      "flash attention takes only fp16 and bf16");
  TORCH_CHECK(
      query.size(2) % 8 == 0 && query.size(2) <= 256,
      "flash attention needs a head size that is a multiple of 8, up to 256");
}

/// In [heads, all queries].
auto flash_places(const Tensor& log_sum_exp) {
  return [all = unmask(log_sum_exp)](const Sequence& it) {
    return all.narrow(1, it.queries.first, it.queries.count);
  };
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> flash_forward(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const MaybeTensor& query_starts,
    const MaybeTensor& key_starts,
    int64_t most_queries,
    int64_t most_keys,
    double dropout,
    bool causal,
    bool debug_mask,
    std::optional<double> scale,
    MaybeInteger window_left,
    MaybeInteger window_right,
    const MaybeTensor& key_counts,
    const MaybeTensor& slopes) {
  TORCH_CHECK(
      dropout == 0 && !debug_mask && !window_left && !window_right && !is_given(slopes),
      "the fake GPU's attention has no dropout, window or bias");
  Attention attention{"aten::_flash_attention_forward", query, key, value, causal, scale};
  check_flash(attention);
  attention.find_sequences(query_starts, key_starts, key_counts, most_queries, most_keys);
  if (most_queries == 1 && query.size(1) > key.size(1)) {  // It then ignores the queries' offsets.
    const auto has_one = [](const Sequence& it) { return it.queries.count == 1; };
    TORCH_CHECK(
        query.size(0) == attention.count && std::ranges::all_of(attention.sequences, has_one),
        "flash attention with shared key heads and max_q = 1 needs one query in each sequence");
  }
  const at::TensorOptions options = query.options();
  const Tensor output = unwritten_like(query);
  const Tensor log_sum_exp =
      at::full({query.size(1), query.size(0)}, NAN, options.dtype(at::kFloat));
  attention.forward(output, flash_places(log_sum_exp), INFINITY);
  return {
      output,
      log_sum_exp,
      at::empty({2}, options.dtype(at::kUInt64)),
      at::empty({}, options.dtype(at::kUInt64)),
      at::empty({0}, options)};
}

std::tuple<Tensor, Tensor, Tensor> flash_backward(
    const Tensor& gradient,
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const Tensor& output,
    const Tensor& log_sum_exp,
    const Tensor& query_starts,
    const Tensor& key_starts,
    int64_t most_queries,
    int64_t most_keys,
    double /*dropout*/,
    bool causal,
    const Tensor& /*random_state*/,
    const Tensor& /*unused*/,
    std::optional<double> scale,
    MaybeInteger /*window_left*/,
    MaybeInteger /*window_right*/) {
  Attention attention{"aten::_flash_attention_backward", query, key, value, causal, scale};
  check_flash(attention);
  attention.find_sequences(query_starts, key_starts, std::nullopt, most_queries, most_keys);
  const int64_t heads = query.size(1);
  TORCH_CHECK(
      log_sum_exp.sizes() == at::IntArrayRef({heads, query.size(0)}) && log_sum_exp.is_contiguous(),
      "flash attention's log-sum-exp is [heads, queries]");

  // The working space that the deterministic kernel takes on an H100, so that budgets feel it.
  constexpr int64_t multiprocessors = 132;
  const int64_t blocks = attention.count * heads;
  const int64_t padded_rows = query.size(0) + 128 * attention.count;
  const Tensor query_sums = at::empty(
      {round_up(multiprocessors, blocks) / blocks, padded_rows, heads, round_up(query.size(2), 32)},
      log_sum_exp.options());
  const Tensor for_each_head =
      at::empty({heads > key.size(1) ? 2 : 0, key.size(0), heads, key.size(2)}, key.options());

  const auto [of_query, of_key, of_value] =
      attention.backward(gradient, output, flash_places(log_sum_exp));
  return {of_query, of_key, of_value};
}

/// Its tensors are [1, rows, heads, size].
Attention efficient_attention(
    const char* name,
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    int64_t mask,
    std::optional<double> scale) {
  constexpr int64_t causal_from_bottom_right = 2;
  TORCH_CHECK(mask == 0 || mask == causal_from_bottom_right, "the fake GPU has no mask ", mask);
  for (const Tensor& tensor : {query, key, value}) {
    TORCH_CHECK(tensor.dim() == 4 && tensor.size(0) == 1, name, " takes [1, rows, heads, size]");
    TORCH_CHECK(tensor.size(2) == query.size(2), name, " needs a key head for each query head");
  }
  TORCH_CHECK(
      query.is_floating_point() && query.dtype() != at::kDouble, name, " has no such kernel");
  Attention attention{name, query[0], key[0], value[0], mask != 0, scale};
  attention.check_tensors();
  return attention;
}

/// In [sequences, heads, the most queries in whole blocks].
auto efficient_places(const Tensor& log_sum_exp) {
  return [all = unmask(log_sum_exp)](const Sequence& it) {
    return all[it.index].narrow(1, 0, it.queries.count);
  };
}

constexpr int64_t log_sum_exp_block = 32;

std::tuple<Tensor, Tensor, Tensor, Tensor, c10::SymInt, c10::SymInt> efficient_forward(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const MaybeTensor& bias,
    const MaybeTensor& query_starts,
    const MaybeTensor& key_starts,
    MaybeInteger most_queries,
    MaybeInteger most_keys,
    double dropout,
    int64_t mask,
    bool wants_log_sum_exp,
    std::optional<double> scale,
    const MaybeTensor& key_counts,
    MaybeInteger window) {
  TORCH_CHECK(
      dropout == 0 && !window && !is_given(bias),
      "the fake GPU's attention has no dropout, window or bias");
  TORCH_CHECK(most_queries, "efficient attention needs max_seqlen_q");
  Attention attention =
      efficient_attention("aten::_efficient_attention_forward", query, key, value, mask, scale);
  attention.find_sequences(
      query_starts, key_starts, key_counts, *most_queries, most_keys.value_or(key.size(1)));
  const Tensor output = at::full(query.sizes(), NAN, query.options());
  const Tensor log_sum_exp = at::full(
      {attention.count, query.size(2), round_up(*most_queries, log_sum_exp_block)},
      NAN,
      query.options().dtype(at::kFloat));
  attention.forward(output[0], efficient_places(log_sum_exp), 0);
  return {
      output,
      wants_log_sum_exp ? log_sum_exp : log_sum_exp.new_empty({attention.count, query.size(2), 0}),
      at::empty({}, at::kLong),
      at::empty({}, at::kLong),
      *most_queries,
      most_keys.value_or(0)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> efficient_backward(
    const Tensor& gradient,
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const MaybeTensor& /*bias*/,
    const Tensor& output,
    const MaybeTensor& query_starts,
    const MaybeTensor& key_starts,
    int64_t most_queries,
    int64_t most_keys,
    const Tensor& log_sum_exp,
    double /*dropout*/,
    const Tensor& /*seed*/,
    const Tensor& /*offset*/,
    int64_t mask,
    bool /*bias_requires_grad*/,
    std::optional<double> scale,
    MaybeInteger /*key_splits*/,
    MaybeInteger /*window*/,
    bool /*shares_storage*/) {
  Attention attention =
      efficient_attention("aten::_efficient_attention_backward", query, key, value, mask, scale);
  TORCH_CHECK(
      most_queries > 0 && most_queries <= query.size(1) && most_keys > 0 &&
          most_keys <= key.size(1),
      "efficient attention's backward pass needs max_seqlen_q and max_seqlen_k, within the totals");
  TORCH_CHECK(
      log_sum_exp.size(2) == round_up(most_queries, log_sum_exp_block),
      "efficient attention's backward pass needs compute_log_sumexp");
  attention.find_sequences(query_starts, key_starts, std::nullopt, most_queries, most_keys);
  const auto [of_query, of_key, of_value] =
      attention.backward(gradient[0], output[0], efficient_places(log_sum_exp));
  return {of_query.unsqueeze(0), of_key.unsqueeze(0), of_value.unsqueeze(0), Tensor()};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("_flash_attention_forward", flash_forward);
  library.impl("_flash_attention_backward", flash_backward);
  library.impl("_efficient_attention_forward", efficient_forward);
  library.impl("_efficient_attention_backward", efficient_backward);
}

}  // namespace redraft::testing
