// The cache's key for a call: a digest of all that its reply depends on.
#pragma once

#include "plugins/instance.hpp"

namespace redraft {

class CallKeys {
 public:
  /// Throws a UsageError for a model whose replies could change under the same key.
  explicit CallKeys(Instance& instance);

  /// One for each request; empty for one that holds a tensor.
  std::vector<std::string> of(std::span<const Request> requests, const CallMode& mode) const;

 private:
  Instance& instance_;
  Record model_;
};

}  // namespace redraft
