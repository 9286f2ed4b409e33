#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <vector>

namespace redraft {

/// Calls `work` with each index below `count`, on this thread and up to `threads` in all. Throws
/// what a call threw, once every thread has ended.
inline void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> taken = 0;
  const auto take_all = [&] {
    for (size_t index = taken++; index < count; index = taken++) {
      work(index);
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(threads, count)) {
    helpers.push_back(std::async(std::launch::async, take_all));
  }
  take_all();
  std::ranges::for_each(helpers, &std::future<void>::get);
}

}  // namespace redraft
