// Choosing tokens from their logits, on the device that has those.
#pragma once

#include <ATen/core/Tensor.h>

#include <redraft/cxx/value.hpp>

#include "text/tokenizer.hpp"

namespace vlm {

struct Sampling {
  explicit Sampling(const rd::Record& options);

  /// Throws RD_FATAL unless training would score a rollout under the distribution it came from.
  void require_trainable() const;

  /// What the logits are divided by.
  double divisor() const { return temperature > 0 ? temperature : 1; }

  double temperature;  ///< 0 is greedy.
  double top_p;
  int64_t max_tokens;
  bool fixed_length;
  bool details;
};

struct DrawRequest {
  double uniform;             ///< The token at this fraction of the distribution is drawn.
  std::vector<bool> allowed;  ///< For each token; empty when all are.
  bool wants_likeliest;
};

struct Candidate {
  Token token;
  float logp;
};

struct Drawn {
  Token token;
  float logp;  ///< Under the distribution that it was drawn from, before `top_p`.

  // When they were asked for: at temperature 1, and among all tokens.
  float plain_logp = 0;
  std::vector<Candidate> likeliest;
};

/// Draws one token for each request. Only a few numbers for each leave the device, all at once.
class TokenDrawer {
 public:
  TokenDrawer(const Sampling& sampling, std::span<const DrawRequest> requests);

  /// For the next few requests. `logits` has a row for each, already divided by the temperature.
  void draw(const at::Tensor& logits);

  /// Throws RD_FATAL if a logit was not finite.
  std::vector<Drawn> fetch() const;

 private:
  const Sampling& sampling_;
  std::span<const DrawRequest> left_;
  bool with_likeliest_;
  std::vector<at::Tensor> results_;
};

}  // namespace vlm
