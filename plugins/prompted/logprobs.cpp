#include "logprobs.hpp"

#include <cmath>

#include "prompt.hpp"
#include "reader.hpp"

namespace prompted {
namespace {

/// Tokenizers spell blanks and other bytes each in their own way, but all spell ASCII letters
/// and digits alike.
std::string letters_of(std::string_view text) {
  static const Pattern others(R"(<0x[0-9a-f]{2}> | \A bytes: | \\x[0-9a-f]{2} | </w> | [^a-z0-9])");
  return rd::lower_case(others.remove_from(text));
}

/// Whether the token is of the blanks, quotes and emphasis that may stand before the answer's word.
bool leads_in(const rd::Value& token) {
  static const Pattern marks(R"(\A (?: [\s"':*_`] | Ġ | ▁ | Ċ | č | ĉ | <0x0A> )*+ \z)");
  return marks.occurs_in(token["text"].text());
}

/// The answer that a token commits to, as ` true`, `":False,`, `tr` and `true,"why":` do.
std::optional<bool> answer_begun_by(const rd::Value& token) {
  static const Pattern after_a_word(R"((?<=[a-z]) [\s,."'] [\s\S]*+)");
  const std::string letters = letters_of(token["text"].text());
  const std::string first_word = letters_of(after_a_word.remove_from(token["text"].text()));
  for (const auto& [word, value] : verdict_words()) {
    const bool may_be_split = word.size() > 3 && !letters.empty();
    if (word == first_word || (may_be_split && word.starts_with(letters))) {
      return value == 1;
    }
  }
  return std::nullopt;
}

double probability(const rd::Value& token) {
  return token["logp"].is_null() ? 0 : std::exp(token["logp"].number());
}

/// The tokens that could have stood in this one's place, itself among them.
rd::List candidates(const rd::Value& token) {
  rd::List all = token["likeliest"].is_null() ? rd::List() : token["likeliest"].list();
  if (std::ranges::none_of(all, [&](const rd::Value& it) { return it["text"] == token["text"]; })) {
    all.push_back(token);
  }
  return all;
}

/// `tokens` run through the lead-in to the start of the answer's word. The model may choose at
/// any of them: where it wrote ` "` and then `true`, it could have written ` false`.
std::optional<double> probability_among(std::span<const rd::Value> tokens, bool given) {
  double of_given = 0;
  double of_other = 0;
  double of_getting_here = 1;
  double of_unlisted = 0;  // The most that a token which is not among the last candidates can have.
  for (const rd::Value& token : tokens) {
    double rest = 1;
    double least = 1;
    for (const rd::Value& candidate : candidates(token)) {
      rest -= probability(candidate);
      least = std::min(least, probability(candidate));
      if (const std::optional<bool> answer = answer_begun_by(candidate)) {
        (*answer == given ? of_given : of_other) += of_getting_here * probability(candidate);
      }
    }
    of_unlisted = of_getting_here * std::clamp(rest, 0.0, least);
    of_getting_here *= probability(token);
  }
  const double chance = of_given / (of_given + (of_other > 0 ? of_other : of_unlisted));
  return std::isfinite(chance) ? std::optional(given ? chance : 1 - chance) : std::nullopt;
}

/// The token that holds the first letter or digit at or after `at` in `text`. The tokens may spell
/// more than the text: a thought before it, and an end token after it.
rd::List::const_iterator token_at(const rd::List& tokens, std::string_view text, size_t at) {
  std::string spelled;
  std::vector<size_t> ends;
  for (const rd::Value& token : tokens) {
    spelled += letters_of(token["text"].text());
    ends.push_back(spelled.size());
  }
  const size_t start = spelled.rfind(letters_of(text));
  if (start == std::string::npos) {
    return tokens.end();
  }
  const size_t letter = start + letters_of(text.substr(0, at)).size();
  return tokens.begin() + (std::ranges::upper_bound(ends, letter) - ends.begin());
}

/// The digit that a token commits to, as ` 4`, `":4}` and `4,"why":` do.
std::optional<double> digit_of(const rd::Value& token) {
  static const Pattern after_a_number(R"((?<=[0-9]) [,"'] (?![0-9]) [\s\S]*+)");
  const std::string text = after_a_number.remove_from(token["text"].text());
  const std::string digits = letters_of(text);
  const bool is_one = digits.size() == 1 && digits[0] <= '9' && text.find('-') == std::string::npos;
  return is_one ? std::optional<double>(digits[0] - '0') : std::nullopt;
}

}  // namespace

std::optional<double> probability_of_true(
    const rd::List& tokens, std::string_view text, size_t at, bool answer) {
  const auto word = token_at(tokens, text, at);
  if (word == tokens.end() || answer_begun_by(*word) != answer) {
    return std::nullopt;  // A service that streams by the phrase gives no token for the answer.
  }
  const auto first = std::find_if_not(std::reverse_iterator(word), tokens.rend(), leads_in).base();
  return probability_among({first, word + 1}, answer);
}

std::optional<double> expected_digit(
    const rd::List& tokens,
    std::string_view text,
    size_t at,
    double score,
    double lowest,
    double highest) {
  const auto token = token_at(tokens, text, at);
  if (token == tokens.end() || digit_of(*token) != score) {
    return std::nullopt;
  }
  double sum = 0;
  double mass = 0;
  for (const rd::Value& candidate : candidates(*token)) {
    if (const std::optional<double> digit = digit_of(candidate);
        digit && *digit >= lowest && *digit <= highest) {
      sum += *digit * probability(candidate);
      mass += probability(candidate);
    }
  }
  return mass > 0 ? std::optional(sum / mass) : std::nullopt;
}

}  // namespace prompted
