// Small things that both sides do with text.
#pragma once

#include <algorithm>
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
