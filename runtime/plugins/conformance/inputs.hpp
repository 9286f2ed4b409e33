// Inputs made from the types of a component's ports, and images whose references are counted.
#pragma once

#include "plugins/manifest.hpp"

namespace redraft::conformance {

enum class Flavour { plain, other, empty, unusual };

/// A value for `port`. Skips the check when there can be none, as for a tensor.
Value made_up(const ComponentSpec& component, const Port& port, Flavour flavour);

/// A value for each port, and the rest of `base`. An empty input has null for optional ports.
Record made_up_input(const ComponentSpec& component, Flavour flavour, Record base);

/// The same pixels under a count that frees nothing, so a wrong release is seen and does no harm.
Image counted(const Image& image);

/// Over all counted images.
int64_t reference_count();

}  // namespace redraft::conformance
