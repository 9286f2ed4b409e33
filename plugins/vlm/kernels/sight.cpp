#include "kernels/sight.hpp"

namespace vlm::kernels {
namespace {

/// `frontier` has where each path has got to, in order of node. Paths that meet go on as one.
void add_path(std::vector<Seen>& frontier, Seen path) {
  auto place = frontier.end();
  while (place != frontier.begin() && place[-1].node > path.node) {
    --place;
  }
  if (place != frontier.begin() && place[-1].node == path.node) {
    place[-1].by |= path.by;
  } else {
    frontier.insert(place, path);
  }
}

}  // namespace

void trace_sight(
    std::span<const int64_t> parents, std::span<const int64_t> tips, std::vector<Seen>& seen) {
  std::vector<Seen> frontier;
  frontier.reserve(tips.size());
  for (size_t i = 0; i < tips.size(); ++i) {
    add_path(frontier, {tips[i], 1U << i});
  }
  seen.clear();
  while (frontier.size() > 1) {
    const auto [node, by] = seen.emplace_back(frontier.back());
    frontier.pop_back();
    if (parents[node] >= 0) {
      add_path(frontier, {parents[node], by});
    }
  }
  for (int64_t node = frontier.front().node; node >= 0; node = parents[node]) {
    seen.push_back({node, frontier.front().by});
  }
}

void see_all(int64_t count, std::vector<Seen>& seen) {
  seen.resize(count);
  for (int64_t node = 0; node < count; ++node) {
    seen[node] = {node, ~0U};
  }
}

}  // namespace vlm::kernels
