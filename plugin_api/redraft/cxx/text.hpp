// Small things that both sides do with text.
#pragma once

#include <algorithm>
#include <optional>
#include <redraft/cxx/value.hpp>

namespace rd {

/// Of ASCII letters alone, whatever the locale.
inline char lower_letter(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), lower_letter);
  return lower;
}

/// A label of yes, no, true or false, in any case and with any blanks around it.
inline std::optional<bool> yes_or_no(std::string_view label) {
  constexpr std::string_view blanks = " \t\n\v\f\r";
  label.remove_prefix(std::min(label.find_first_not_of(blanks), label.size()));
  const std::string word = lower_case(label.substr(0, label.find_last_not_of(blanks) + 1));
  const bool is_yes = word == "yes" || word == "true";
  return is_yes || word == "no" || word == "false" ? std::optional(is_yes) : std::nullopt;
}

/// The text parts of the `content` of a chat model's reply, joined.
inline std::string text_of_content(const Value& content) {
  std::string text;
  if (content.kind() == RD_LIST) {
    for (const Value& part : content.list()) {
      text += part.kind() == RD_TEXT ? part.text() : "";
    }
  }
  return text;
}

}  // namespace rd
