// What a resumed run does about items that have changed since its stages read them.
#pragma once

#include "stages/run/experiment.hpp"

namespace redraft {

/// The first begun stage that has read the rows of the stage at `index`, or null.
const StageRow* later_reader(
    const Experiment& experiment, std::span<const StageRow> begun, size_t index);

/// Has each such item made again. Throws a UsageError when something else rests on it.
void revise_items(const Experiment& experiment, std::span<const StageRow> begun, RunFolder& folder);

}  // namespace redraft
