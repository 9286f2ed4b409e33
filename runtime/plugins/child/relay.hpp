// One call, passed on to a child.
#pragma once

#include <redraft/policy.h>

#include "plugins/child/child.hpp"

namespace redraft::child {

/// Calls the child's `function` on the call's items. After a fault, the items that were in flight
/// are offered again in halves until one stands alone, and only that one fails. `objective` is
/// null unless the function is "train".
void relay(
    Child& child, std::string_view function, const rd_call& call, const rd_objective* objective);

}  // namespace redraft::child
