// Which nodes of a tree a few queries see.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace vlm::kernels {

struct Seen {
  int64_t node;
  uint32_t by;  ///< A bit for each query.
};

/// Each of `tips` and their ancestors once, from the last to the first. There are at most 32 tips.
void trace_sight(
    std::span<const int64_t> parents, std::span<const int64_t> tips, std::vector<Seen>& seen);

/// Every query sees each of the first `count` nodes.
void see_all(int64_t count, std::vector<Seen>& seen);

}  // namespace vlm::kernels
