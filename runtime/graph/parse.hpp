// Reads graphs: resolves their names, binds their inputs and orders their nodes.
#pragma once

#include "graph/graph.hpp"

namespace redraft {

Graphs parse_graphs(const Setting& table, const ModelSpecs& models);

/// `nodes` are the names of the graph's nodes, in order.
Reference parse_reference(const Setting& setting, const std::vector<std::string>& nodes);

}  // namespace redraft
