#include "pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include "prompt.hpp"

namespace prompted {
namespace {

PCRE2_SPTR bytes_of(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

}  // namespace

Pattern::Pattern(const std::string& expression) {
  constexpr uint32_t flags = PCRE2_CASELESS | PCRE2_EXTENDED | PCRE2_MULTILINE;
  int error = 0;
  PCRE2_SIZE at = 0;
  code_.reset(
      pcre2_compile(bytes_of(expression), expression.size(), flags, &error, &at, nullptr),
      pcre2_code_free);
  if (!code_) {
    throw std::logic_error(fmt::format("PCRE2 error {} at {} in {}", error, at, expression));
  }
}

std::vector<Pattern::Groups> Pattern::find_all(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  std::vector<Groups> found;
  for (size_t from = 0;; from = bounds[1]) {
    const int count = pcre2_match(
        code_.get(), bytes_of(text), text.size(), from, PCRE2_NOTEMPTY, match.get(), nullptr);
    if (count == PCRE2_ERROR_NOMATCH) {
      return found;
    }
    if (count < 0) {
      throw unreadable("the reply is too tangled to search");
    }
    Groups& groups = found.emplace_back(pcre2_get_ovector_count(match.get()));
    for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
      if (bounds[2 * i] != PCRE2_UNSET) {
        groups[i] = text.substr(bounds[2 * i], bounds[2 * i + 1] - bounds[2 * i]);
      }
    }
  }
}

std::string name_expression(std::string_view name) {
  std::string expression;
  for (const char letter : name) {
    const bool separates = letter == '_' || letter == '-' || letter == ' ';
    expression += separates ? "[-_ ]?" : fmt::format("\\x{:02x}", static_cast<uint8_t>(letter));
  }
  return expression;
}

}  // namespace prompted
