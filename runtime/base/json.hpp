// Values as JSON text.
#pragma once

#include <optional>

#include "base/value.hpp"

namespace redraft {

/// Bytes, images, tensors and reals that are not finite become null. An `indent` of -1 gives one
/// line.
std::string to_json(const Value& value, int indent = -1);

/// Text as it is, and anything else as JSON.
std::string to_label(const Value& value);

/// A label to match or group by, for which 7 and 7.0 are the same.
std::string to_key(const Value& value);

/// A bool, or the word yes, no, true or false in any case.
std::optional<bool> as_verdict(const Value& value);

/// A verdict, or else 1 or 0.
std::optional<bool> as_truth(const Value& value);

struct JsonLimits {
  size_t depth = SIZE_MAX;
  size_t fields = SIZE_MAX;  ///< Of one object.
  size_t values = SIZE_MAX;
};

/// Throws std::length_error as soon as the text passes a limit.
Value from_json(std::string_view text, const JsonLimits& limits = {});

}  // namespace redraft
