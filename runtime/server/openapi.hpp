// The OpenAPI description of a server, from its graphs' ports.
#pragma once

#include "server/served_graph.hpp"

namespace redraft::server {

Record openapi_of(std::span<const ServedGraph* const> graphs, bool needs_token);

}  // namespace redraft::server
