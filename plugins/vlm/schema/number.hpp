// Spelling a JSON number that lies between two bounds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace vlm {

/// Plain decimals with at most 15 digits, which a double holds exactly: an integer may use them
/// all, and any other number has up to 9 before its point and 6 after.
class NumberRange {
 public:
  static constexpr int max_digits = 15;

  NumberRange() = default;

  /// The bounds are inclusive, and may be infinite.
  NumberRange(bool integer, double minimum, double maximum);

  /// The shortest text that makes `start` a number in the range; nothing when none does.
  std::optional<std::string> completion(std::string_view start) const;

 private:
  int max_decimals_ = 0;
  int64_t minimum_ = 0;  // Both in units of the last decimal.
  int64_t maximum_ = 0;
};

}  // namespace vlm
