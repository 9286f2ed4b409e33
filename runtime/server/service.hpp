// A config's graphs, with their models loaded and waiting for items.
#pragma once

#include "server/batcher.hpp"
#include "stages/run/memory_plan.hpp"

namespace redraft::server {

class Service {
 public:
  /// For the graphs with these `names`, or for all. Throws a UsageError.
  Service(Engine& engine, Setting config, const std::vector<std::string>& names);

  const std::vector<const ServedGraph*>& graphs() const { return graphs_; }
  uint64_t seed() const { return experiment_.seed; }

  /// By model, since it began.
  Record usage() const;

  Batcher& batcher() { return *batcher_; }

 private:
  void replace_stages(const std::vector<std::string>& names);
  void load_models();

  Experiment experiment_;
  std::vector<const ServedGraph*> graphs_;
  std::optional<TemporaryFolder> scratch_;  ///< For the replies that a run would keep to itself.
  Session session_;
  std::optional<Batcher> batcher_;
};

}  // namespace redraft::server
