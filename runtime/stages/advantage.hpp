// An rl stage's advantage plugin.
#pragma once

#include "plugins/instance.hpp"
#include "stages/rollouts.hpp"

namespace redraft {

class Advantage {
 public:
  /// From the stage's `advantage`, whose inputs must be the keys of its `rewards`.
  Advantage(const Setting& stage, const Catalog& catalog);

  std::string use() const { return choice_.use(); }
  void load(int threads);

  /// Sets the advantage of each attempt. All of a step's groups go in one call.
  void assign(std::vector<Group>& groups);

 private:
  Choice choice_;
  std::vector<std::string> rewards_;
  std::unique_ptr<Instance> instance_;
};

}  // namespace redraft
