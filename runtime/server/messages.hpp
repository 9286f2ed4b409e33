// The JSON of a request and of its answer. docs/serving.md has the format.
#pragma once

#include "server/batcher.hpp"

namespace redraft::server {

/// Why a whole request is turned away.
struct Rejection : std::runtime_error {
  Rejection(int status, const std::string& message) : std::runtime_error(message), status(status) {}

  int status;  ///< HTTP's.
};

class GraphRequest {
 public:
  /// Reads only the JSON. Throws a Rejection.
  GraphRequest(const ServedGraph& graph, std::string_view body);

  int64_t count() const { return std::ssize(items_); }

  /// Opens the pictures. An item that cannot be read has its failure at once. `seed` is the
  /// config's.
  std::shared_ptr<Job> take_job(uint64_t seed);

  std::string answer(const Job& job) const;

 private:
  void choose_reward(const Value& given);
  List rewards_of(const Job& job) const;

  const ServedGraph& graph_;
  List items_;
  std::map<std::string, Origin> origins_;
  std::optional<size_t> reward_;          ///< One of the graph's outputs,
  std::vector<std::string> reward_path_;  ///< and the way to a number within it.
};

}  // namespace redraft::server
