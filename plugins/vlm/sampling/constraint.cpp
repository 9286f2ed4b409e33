#include "sampling/constraint.hpp"

#include <cmath>

namespace vlm {
namespace {

/// For the end token, and for values that are longer than the shortest.
constexpr int64_t spare_tokens = 8;

bool is_blank(const std::string& bytes) {
  return bytes.find_first_not_of(" \t\r\n") == std::string::npos;
}

}  // namespace

Constraint::Constraint(const std::string& schema, TokenFilter& filter, Token end_token)
    : state_(Schema(schema).start()), filter_(&filter), end_token_(end_token) {
  filter.closing(state_);
}

Token Constraint::next(
    std::span<const float> logp, const Sampling& sampling, double uniform, int64_t room) {
  // At worst, the model spends a token on each byte.
  const bool in_a_hurry = room <= std::ssize(state_.completion()) + spare_tokens;
  const bool must_close = in_a_hurry && in_free_text();
  const std::vector<float> choices =
      must_close ? std::vector<float>() : restricted(logp, !in_a_hurry);
  const Token token =
      choices.empty() ? filter_->closing(state_).front() : draw(choices, sampling, uniform);
  state_.accept(filter_->bytes(token));
  return token;
}

// JSON has a tilde only within a string.
bool Constraint::in_free_text() const {
  return Schema::State(state_).accept("~");
}

std::vector<float> Constraint::restricted(std::span<const float> logp, bool allow_spaces) const {
  const std::vector<bool>& allowed = filter_->allowed(state_);
  const bool may_end = state_.complete();
  Tokens tokens;
  float highest = -INFINITY;
  for (Token token = 0; token < std::ssize(logp); ++token) {
    const bool fits = allowed[token] && (allow_spaces || !is_blank(filter_->bytes(token)));
    if (token == end_token_ ? may_end : fits) {
      tokens.push_back(token);
      highest = std::max(highest, logp[token]);
    }
  }
  if (tokens.empty()) {
    return {};
  }
  double total = 0;
  for (const Token token : tokens) {
    total += std::exp(logp[token] - highest);
  }
  const auto log_total = static_cast<float>(highest + std::log(total));
  std::vector<float> choices(logp.size(), -INFINITY);
  for (const Token token : tokens) {
    choices[token] = logp[token] - log_total;
  }
  return choices;
}

}  // namespace vlm
