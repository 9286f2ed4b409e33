// `each`, `samples` and `repeat`. Each turns a node's lanes into more lanes or more rounds, always
// in the order of their positions, so a model's batches never depend on timing.
#pragma once

#include "graph/lane.hpp"

namespace redraft {

/// One outcome for each lane.
using RunLanes = std::function<std::vector<Outcome>(const std::vector<Lane>&)>;

std::vector<Outcome> run_modified(
    const Node& node, const std::vector<Lane>& lanes, const RunLanes& callee);

}  // namespace redraft
