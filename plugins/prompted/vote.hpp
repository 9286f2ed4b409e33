// One reply of a verifier.
#pragma once

#include <optional>
#include <redraft/cxx/value.hpp>

namespace prompted {

struct Vote {
  bool answer;
  /// The answer itself when the reply has no `logprobs`, and nothing when they do not tell it.
  std::optional<double> probability_of_true;
  std::string explanation;
  std::string edit;
  std::optional<std::string> trace;
};

/// Throws RD_UNREADABLE rather than guess.
Vote read_vote(const rd::Value& reply);

}  // namespace prompted
