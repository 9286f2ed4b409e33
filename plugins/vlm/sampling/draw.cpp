#include "sampling/draw.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "model/layers.hpp"

namespace vlm {
namespace {

constexpr int64_t likeliest_count = 5;
constexpr double whole = 0x1p52;

/// Probabilities are summed as whole numbers. A GPU's running sum of reals may step where it adds
/// zero, and so land on a masked token.
at::Tensor in_fixed_point(const at::Tensor& probabilities) {
  return (probabilities * whole).to(at::kLong);
}

/// Each tensor has a column for the rows.
struct Quantile {
  at::Tensor index;
  at::Tensor within;  ///< How far into that one's weight it lies: a uniform number again.
};

Quantile find_quantile(const at::Tensor& weights, const at::Tensor& uniform) {
  const at::Tensor ends = weights.cumsum(1);
  const at::Tensor total = ends.narrow(1, -1, 1);
  const at::Tensor target = (uniform * total).to(at::kLong).minimum(total - 1);
  // The clamp is for a row that is not finite, which `fetch` reports.
  const at::Tensor index = at::searchsorted(ends, target, /*out_int32=*/false, /*right=*/true)
                               .clamp_max_(weights.size(1) - 1);
  const at::Tensor weight = weights.gather(1, index);
  return {index, (target - ends.gather(1, index) + weight).to(at::kDouble) / weight};
}

/// A block of tokens first, and then one of those, as a plain sum is far faster than a running one.
at::Tensor draw_from_all(const at::Tensor& probabilities, const at::Tensor& uniform) {
  int64_t size = std::min<int64_t>(probabilities.size(1), 512);
  while (probabilities.size(1) % size != 0) {
    --size;
  }
  if (size == probabilities.size(1)) {
    return find_quantile(in_fixed_point(probabilities), uniform).index;
  }
  const at::Tensor blocks = probabilities.unflatten(1, {-1, size});
  const Quantile block = find_quantile(in_fixed_point(blocks.sum(2)), uniform);
  const at::Tensor inside =
      blocks.gather(1, block.index.unsqueeze(2).expand({-1, 1, size})).squeeze(1);
  return block.index * size + find_quantile(in_fixed_point(inside), block.within).index;
}

/// From the likeliest tokens, as few as reach `top_p` together.
at::Tensor draw_from_nucleus(
    const at::Tensor& probabilities, const at::Tensor& uniform, double top_p) {
  int64_t candidates = probabilities.size(1);
  if (probabilities.is_cpu()) {  // It sorts slowly, and can count without waiting.
    // Tokens below this cannot make up 1 - top_p between them.
    const double negligible = (1 - top_p) / static_cast<double>(2 * candidates);
    candidates = std::max<int64_t>((probabilities >= negligible).sum(1).max().item<int64_t>(), 1);
  }
  const auto [sorted, tokens] = probabilities.topk(candidates);
  const at::Tensor weights = in_fixed_point(sorted);
  const auto enough = std::max<int64_t>(std::llround(top_p * whole), 1);
  const at::Tensor kept = weights.masked_fill(weights.cumsum(1) - weights >= enough, 0);
  return tokens.gather(1, find_quantile(kept, uniform).index);
}

at::Tensor only_allowed(const at::Tensor& logits, std::span<const DrawRequest> requests) {
  if (std::ranges::all_of(requests, [](const DrawRequest& it) { return it.allowed.empty(); })) {
    return logits;
  }
  const at::Tensor barred = at::zeros(logits.sizes(), at::kBool);
  bool* row = barred.data_ptr<bool>();
  for (const DrawRequest& request : requests) {
    std::ranges::transform(request.allowed, row, std::logical_not());
    row += logits.size(1);
  }
  return logits.masked_fill(upload(barred, logits.device()), -INFINITY);
}

}  // namespace

Sampling::Sampling(const rd::Record& options)
    : temperature(options["temperature"].number()),
      top_p(options["top_p"].number()),
      max_tokens(options["max_tokens"].integer()),
      fixed_length(options["fixed_length"].boolean()),
      details(options["details"].boolean()) {}

void Sampling::require_trainable() const {
  if (temperature == 0) {
    throw rd::Error(
        RD_FATAL,
        "rollouts need a temperature above 0: greedy replies are all alike, and have no "
        "probabilities to train",
        "temperature");
  }
  if (top_p < 1) {
    throw rd::Error(
        RD_FATAL,
        "rollouts need top_p = 1: training scores a token among all the others, so sampling must "
        "not leave any out",
        "top_p");
  }
}

TokenDrawer::TokenDrawer(const Sampling& sampling, std::span<const DrawRequest> requests)
    : sampling_(sampling),
      left_(requests),
      with_likeliest_(std::ranges::any_of(requests, &DrawRequest::wants_likeliest)) {}

// A row of results is the token and its logp, then perhaps its plain logp, the likeliest tokens and
// their logp. fp32 holds any token exactly.
void TokenDrawer::draw(const at::Tensor& logits) {
  const std::span<const DrawRequest> requests = left_.first(logits.size(0));
  left_ = left_.subspan(requests.size());
  const at::Tensor probabilities = only_allowed(logits, requests).softmax(1);
  at::Tensor tokens;
  if (sampling_.temperature == 0) {
    tokens = probabilities.argmax(1, /*keepdim=*/true);
  } else {
    const at::Tensor numbers = at::empty({logits.size(0), 1}, at::kDouble);
    std::ranges::transform(requests, numbers.data_ptr<double>(), &DrawRequest::uniform);
    const at::Tensor uniform = upload(numbers, logits.device());
    tokens = sampling_.top_p < 1 ? draw_from_nucleus(probabilities, uniform, sampling_.top_p)
                                 : draw_from_all(probabilities, uniform);
  }
  std::vector<at::Tensor> columns{tokens.to(at::kFloat), probabilities.gather(1, tokens).log_()};
  if (with_likeliest_) {
    const at::Tensor plain = (logits * sampling_.divisor()).log_softmax(1);
    const auto [logp, likeliest] = plain.topk(std::min(likeliest_count, plain.size(1)));
    columns.insert(columns.end(), {plain.gather(1, tokens), likeliest.to(at::kFloat), logp});
  }
  results_.push_back(at::cat(columns, 1));
}

std::vector<Drawn> TokenDrawer::fetch() const {
  const at::Tensor table = at::cat(results_).cpu();
  const int64_t width = table.size(1);
  std::vector<Drawn> all;
  for (int64_t i = 0; i < table.size(0); ++i) {
    const float* row = table.const_data_ptr<float>() + i * width;
    // One logit that is not finite makes the whole softmax NaN.
    if (std::isnan(row[1])) {
      throw rd::Error(
          RD_FATAL, "the model's output is not finite; if it was trained, lower the learning rate");
    }
    Drawn& drawn = all.emplace_back(static_cast<Token>(row[0]), row[1]);
    if (with_likeliest_) {
      drawn.plain_logp = row[2];
      const int64_t count = (width - 3) / 2;
      for (const float* it = row + 3; it < row + 3 + count && std::isfinite(it[count]); ++it) {
        drawn.likeliest.push_back({static_cast<Token>(*it), it[count]});
      }
    }
  }
  return all;
}

}  // namespace vlm
