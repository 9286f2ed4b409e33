// `each`, `samples` and `repeat`. Each turns a node's lanes into more lanes or more rounds, always
// in the order of their positions, so a model's batches never depend on timing.
#pragma once

#include "base/task.hpp"
#include "graph/lane.hpp"

namespace redraft {

/// One outcome for each lane.
using Outcomes = std::vector<Outcome>;
using RunLanes = std::function<Task<Outcomes>(const std::vector<Lane>&)>;

/// The ports whose lists hold scores, each with the stage's `lowest` for them, or null. In any
/// other list nothing can stand in for what a bad reply spoilt, since it might be the right answer.
using ScoreLists = std::map<std::string, Value>;

/// Told of each sample that `select` did not choose.
using PassOver = std::function<void(const Lane&)>;

Task<Outcomes> run_modified(
    const Node& node,
    const ScoreLists& scores,
    const std::vector<Lane>& lanes,
    const RunLanes& callee,
    const PassOver& pass_over);

}  // namespace redraft
