// Counts one model's calls, tokens and cost, and holds it to its limits.
#pragma once

#include <atomic>

#include "graph/model_spec.hpp"
#include "store/usage.hpp"

namespace redraft {

/// Safe on any thread.
class Meter {
 public:
  Meter(const ModelSpec& spec, UsageLog& log) : spec_(spec), log_(log) {}

  /// Whether another call may start beside those in flight. Throws when the cap on spending will
  /// never allow one.
  bool admits(size_t in_flight) const;

  /// `reported` is the call's output `usage`. One that failed was billed only if it has that.
  void count(const Value& reported, bool succeeded);
  void count_hits(int64_t hits);

 private:
  bool can_afford(size_t calls) const;

  const ModelSpec& spec_;
  UsageLog& log_;

  std::atomic<bool> warned_{false};
};

}  // namespace redraft
