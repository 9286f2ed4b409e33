#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace vlm {

std::string to_utf8(int code_point);

/// `bytes`, with U+FFFD in place of each byte that is no part of a UTF-8 character.
std::string repair_utf8(std::string_view bytes);

/// Unicode's normal form C of valid UTF-8.
std::string to_nfc(std::string_view text);

/// Cuts text before and after each match of a regular expression.
class Splitter {
 public:
  /// Throws RD_BAD_INPUT for a pattern that is not valid.
  explicit Splitter(std::string_view pattern);

  /// Appends the matches and the text between them, in order. `text` must be valid UTF-8.
  void split(std::string_view text, std::vector<std::string_view>& pieces) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace vlm
