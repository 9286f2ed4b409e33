// The part of a component's options that its results depend on, for resuming and for cache keys.
#pragma once

#include "plugins/catalog.hpp"

namespace redraft {

/// Those of `values` that are neither operational nor at their defaults, so that neither writing a
/// default out nor a plugin gaining an option changes the result. A file counts by its content, so
/// it may move; a folder may be huge, and counts by its place.
Record essentials(const std::vector<Option>& options, const Record& values);

/// Those of the choice's options, and the runtime's own keys that bear on results.
Value essentials_of(const Choice& choice);

}  // namespace redraft
