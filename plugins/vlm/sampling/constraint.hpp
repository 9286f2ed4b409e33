#pragma once

#include "sampling/draw.hpp"
#include "schema/token_filter.hpp"

namespace vlm {

/// Holds one reply to its schema.
class Constraint {
 public:
  /// Throws RD_BAD_INPUT for a schema that is not supported, or that the vocabulary cannot spell.
  Constraint(const std::string& schema, TokenFilter& filter, Token end_token);

  /// As `draw`, among the tokens that the schema allows next. `room` is how many more the reply may
  /// have. When that runs short, an open string is closed. Every other value is left to the model,
  /// so that no verdict or score is made up.
  Token next(std::span<const float> logp, const Sampling& sampling, double uniform, int64_t room);

 private:
  bool in_free_text() const;

  /// `logp` over the allowed tokens alone. Empty if there are none.
  std::vector<float> restricted(std::span<const float> logp, bool allow_spaces) const;

  Schema::State state_;
  TokenFilter* filter_;
  Token end_token_;
};

}  // namespace vlm
