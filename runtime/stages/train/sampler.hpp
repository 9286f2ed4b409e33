// A server that draws a trained node's rollouts in its policy's place: see sampler.h.
#pragma once

#include "base/writing.hpp"
#include "graph/scheduler.hpp"
#include "host/policy.hpp"
#include "host/ranks/team.hpp"
#include "stages/train/trained_nodes.hpp"

namespace redraft {

class Sampler {
 public:
  /// The policy's weights at one step, as the server gets them. They stay while it does.
  struct Adapter {
    std::optional<TemporaryFolder> folder;  ///< On rank 0.
    Record draw;

    /// Whether to keep a few of its rollouts, for `check`.
    bool is_probed = false;
    std::mutex mutex;
    std::vector<Request> probes;
  };

  /// From the node's `sampler`. `sampling` is the policy's.
  Sampler(const TrainedNode& node, const ModelSpecs& models, Record sampling);

  const ModelSpec& model() const { return *model_; }

  /// Throws a UsageError unless the loaded model can be one.
  void require_able(const Instance& server) const;

  /// Every rank calls it at once. `run` is the run's folder on rank 0, and `keep` how many adapters
  /// may be in use.
  std::shared_ptr<Adapter> publish(
      Instance& policy,
      const ranks::Team& team,
      const std::filesystem::path& run,
      int64_t step,
      int64_t keep);

  /// Safe on any thread.
  Task<std::vector<Result>> draw(
      const Scheduler& scheduler, Adapter& adapter, const std::vector<Request>& requests) const;

  /// Ends the run unless the server's probabilities are those of the policy, whose weights must
  /// still be the adapter's.
  void check(Policy& policy, const Adapter& adapter) const;

 private:
  Record ask_for_tokens(Instance& policy) const;
  void require_same_prompt(const Request& request, const List& ours, const List& theirs) const;
  [[noreturn]] void refuse(const std::string& fault) const;

  const TrainedNode& node_;
  const ModelSpec* model_;
  Record sampling_;
  Record tokens_;  ///< The policy's `masked` and `ends`; empty before the first adapter.
};

}  // namespace redraft
