// The cache's key for a call: a digest of all that its reply depends on.
#pragma once

#include "plugins/instance.hpp"
#include "store/call_cache.hpp"

namespace redraft {

class CallKeys {
 public:
  /// Throws a UsageError for a model whose replies could change under the same key.
  CallKeys(Instance& instance, CallCache& cache);

  /// One for each request; empty for one that holds a tensor.
  std::vector<std::string> of(std::span<const Request> requests, const CallMode& mode) const;

 private:
  Instance& instance_;
  Record model_;
  std::vector<Option> sampling_options_;
};

}  // namespace redraft
