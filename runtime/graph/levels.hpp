#pragma once

#include "graph/graph.hpp"

namespace redraft {

/// Puts each node in the level after the last that it reads. Throws a UsageError for a cycle.
std::vector<std::vector<size_t>> order_in_levels(const std::vector<Node>& nodes);

}  // namespace redraft
