// A component in a child process, behind the same tables as one in this process.
#pragma once

#include <redraft/plugin.h>

#include "plugins/catalog.hpp"

namespace redraft::child {

struct Proxy {
  rd_component component;  ///< With no `create`, as that is done.
  void* self;
};

/// Starts the process, and creates the instance in it. Throws rd::Error.
Proxy create_proxy(const Choice& choice, uint64_t seed, int threads);

}  // namespace redraft::child
