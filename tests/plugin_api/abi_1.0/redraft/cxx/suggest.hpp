// The hint that ends a message about a mistyped name.
#pragma once

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace rd {

/// Levenshtein's distance, ignoring ASCII case.
inline size_t edit_distance(std::string_view from, std::string_view to) {
  const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (lower(letter) == lower(to[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// "; did you mean 'size'?", to append to a message. When even the nearest name is far, the whole
/// choice follows. Empty when there are no candidates.
inline std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates) {
  if (candidates.empty()) {
    return {};
  }
  const auto distance = [&](const std::string& name) { return edit_distance(word, name); };
  const std::string& nearest = *std::ranges::min_element(candidates, {}, distance);
  std::string hint = "; did you mean '" + nearest + "'?";
  if (candidates.size() > 1 && 2 * distance(nearest) > word.size()) {
    std::string_view separator = " The choices are: ";
    for (const std::string& name : candidates) {
      hint.append(separator).append(name);
      separator = ", ";
    }
  }
  return hint;
}

}  // namespace rd
