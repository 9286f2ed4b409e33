// Counts one model's calls, tokens and cost, and holds it to its limits.
#pragma once

#include <atomic>

#include "graph/model_spec.hpp"
#include "plugins/exchange.hpp"
#include "store/usage.hpp"

namespace redraft {

/// Safe on any thread.
class Meter {
 public:
  Meter(const ModelSpec& spec, UsageLog& log) : spec_(spec), log_(log) {}

  /// Whether another call may start beside those in flight. Throws when the cap on spending will
  /// never allow one.
  bool admits(size_t in_flight) const;

  void count(const Result& result);
  void count_hits(int64_t hits);

 private:
  bool can_afford(size_t calls) const;

  const ModelSpec& spec_;
  UsageLog& log_;
  std::atomic<double> dearest_call_{0};
  std::atomic<bool> warned_{false};
};

}  // namespace redraft
