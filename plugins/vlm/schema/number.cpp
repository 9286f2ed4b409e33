#include "schema/number.hpp"

#include <algorithm>
#include <cmath>

namespace vlm {
namespace {

constexpr int64_t power_of_ten(int exponent) {
  return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1);
}

/// The fewest units that reach `bound`.
int64_t units_from(double bound, int decimals) {
  constexpr auto beyond = static_cast<double>(power_of_ten(NumberRange::max_digits));
  const auto unit = static_cast<double>(power_of_ten(decimals));
  const double nearest = std::round(std::clamp(bound * unit, -beyond, beyond));
  return static_cast<int64_t>(nearest) + (nearest / unit < bound ? 1 : 0);
}

/// A number without its sign, or the start of one.
struct Digits {
  int64_t value = 0;  // Of all the digits, as if there were no point.
  int whole = 0;
  int decimals = 0;
  bool has_point = false;

  int length() const { return whole + decimals + (has_point ? 1 : 0); }

  std::string text() const {
    std::string text = std::to_string(value);
    text.insert(0, whole + decimals - text.size(), '0');
    return has_point ? text.insert(whole, ".") : text;
  }
};

std::optional<Digits> parse_digits(std::string_view text) {
  Digits digits;
  for (const char letter : text) {
    if (letter == '.' && digits.whole > 0 && !digits.has_point) {
      digits.has_point = true;
    } else if (
        letter >= '0' && letter <= '9' &&
        digits.whole + digits.decimals < NumberRange::max_digits) {
      digits.value = 10 * digits.value + (letter - '0');
      ++(digits.has_point ? digits.decimals : digits.whole);
    } else {
      return std::nullopt;
    }
  }
  return digits;
}

/// The least number with that many whole digits and decimals that begins with `start` and lies
/// from `low` to `high`, which count in units of its last digit.
std::optional<Digits> extend(
    const Digits& start, int whole, int decimals, int64_t low, int64_t high) {
  const int64_t spread = power_of_ten(whole + decimals - start.whole - start.decimals);
  const int64_t without_leading_zero = whole > 1 ? power_of_ten(whole + decimals - 1) : 0;
  const int64_t value = std::max({start.value * spread, without_leading_zero, low});
  if (value >= (start.value + 1) * spread || value > high) {
    return std::nullopt;
  }
  return Digits{value, whole, decimals, decimals > 0};
}

}  // namespace

NumberRange::NumberRange(bool integer, double minimum, double maximum)
    : max_decimals_(integer ? 0 : 6),
      minimum_(units_from(minimum, max_decimals_)),
      maximum_(-units_from(-maximum, max_decimals_)) {}

std::optional<std::string> NumberRange::completion(std::string_view start) const {
  if (start.empty() && maximum_ < 0) {
    const std::optional<std::string> rest = completion("-");
    return rest ? std::optional("-" + *rest) : std::nullopt;
  }
  const bool negative = start.starts_with('-');
  const std::optional<Digits> given = parse_digits(start.substr(negative ? 1 : 0));
  const int64_t low = negative ? std::max<int64_t>(-maximum_, 1) : std::max<int64_t>(minimum_, 0);
  const int64_t high = negative ? -minimum_ : maximum_;
  if (!given || high < low || given->whole > max_digits - max_decimals_) {
    return std::nullopt;
  }

  std::optional<Digits> best;
  const int most_whole = given->has_point ? given->whole : max_digits - max_decimals_;
  const int fewest_decimals = given->has_point ? std::max(given->decimals, 1) : 0;
  for (int decimals = fewest_decimals; decimals <= max_decimals_; ++decimals) {
    const int64_t unit = power_of_ten(max_decimals_ - decimals);
    for (int whole = std::max(given->whole, 1); whole <= most_whole; ++whole) {
      const auto found = extend(*given, whole, decimals, (low + unit - 1) / unit, high / unit);
      if (found && (!best || found->length() < best->length())) {
        best = found;
      }
    }
  }
  return best ? std::optional(best->text().substr(given->length())) : std::nullopt;
}

}  // namespace vlm
