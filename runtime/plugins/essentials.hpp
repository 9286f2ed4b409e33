// The part of a component's options that its results depend on, for resuming and for cache keys.
#pragma once

#include "plugins/options.hpp"

namespace redraft {

/// Those of `values` that are neither operational nor at their defaults, so that neither writing a
/// default out nor a plugin gaining an option changes the result. A file counts by its content, so
/// it may move; a folder may be huge, and counts by its place.
Record essentials(const std::vector<Option>& options, const Record& values);

}  // namespace redraft
