// The modifier `versus`: a pairwise judge ranks the lanes of a group.
#pragma once

#include "graph/modifiers.hpp"

namespace redraft {

/// Each lane meets each other one of its group twice, once in either place, since judges favour a
/// place. Its score is its share of the wins. A lane with no rival has none.
Task<Outcomes> run_versus(const Node& node, const std::vector<Lane>& lanes, const RunLanes& callee);

}  // namespace redraft
