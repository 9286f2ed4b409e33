// What a reply's token probabilities say of the answer that it gave.
#pragma once

#include <optional>
#include <redraft/cxx/value.hpp>

namespace prompted {

/// `tokens` are a reply's `logprobs`, and `text` is the reply without its thought. The answer is
/// the first word at or after `at` there. Nothing when the tokens do not spell it.
std::optional<double> probability_of_true(
    const rd::List& tokens, std::string_view text, size_t at, bool answer);

/// The mean of the digits from `lowest` to `highest` that could have stood in the place of `score`,
/// by their probabilities.
std::optional<double> expected_digit(
    const rd::List& tokens,
    std::string_view text,
    size_t at,
    double score,
    double lowest,
    double highest);

}  // namespace prompted
