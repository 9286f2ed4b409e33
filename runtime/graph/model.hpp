// A loaded model. For a prompted one, this is where its chat backend goes between ask and read.
#pragma once

#include <map>
#include <memory>

#include "graph/model_spec.hpp"
#include "plugins/instance.hpp"

namespace redraft {

/// What a policy was given, and the record of what it sampled: all that training on it needs.
struct Rollout {
  Record input;
  Value record;
};

struct Answer : Result {
  std::vector<Rollout> rollouts;
};

/// How a stage has its tested or trained node called.
struct Testing {
  const Setting* sampling = nullptr;
  bool rollouts = false;
};

/// A reply that is the model's own fault, rather than its input's or its service's.
inline bool is_bad_reply(rd_status status) {
  return status == RD_UNREADABLE || status == RD_CUT_OFF;
}

/// Safe on any thread. A failure that ends the run is thrown; any other is its item's result.
class Model {
 public:
  Model(const ModelSpec& spec, Model* backend, uint64_t seed, int threads);

  /// With `testing`, a bad reply is the outcome, and is not asked for again.
  std::vector<Answer> call(std::vector<Request> requests, const Testing* testing);

  /// The instance whose weights answer this model's calls.
  Instance& weights() { return backend_ != nullptr ? backend_->instance_ : instance_; }

  /// What `weights()` is to be trained on, so that this model answers each of `requests` with its
  /// target: {examples: [{input, target}, ...]}. A target may be null.
  std::vector<Result> examples(const std::vector<Request>& requests, const List& targets);

 private:
  std::vector<Answer> call_direct(std::vector<Request> requests, const CallMode& mode);
  std::vector<Answer> call_prompted(const std::vector<Request>& requests, const CallMode& mode);
  std::vector<Result> ask(std::vector<Request> requests);
  std::vector<Result> write(const std::vector<Request>& requests, const List& targets);
  void check_outputs(Result& result) const;

  const ModelSpec& spec_;
  Model* backend_;
  Instance instance_;
  rd_prompted prompted_{};
};

/// The models of a run.
class Models {
 public:
  Models(uint64_t seed, int threads) : seed_(seed), threads_(threads) {}

  /// Creates the model and its backend, unless that is done. Not safe beside other calls.
  Model& load(const ModelSpec& spec);

  Model& loaded(const ModelSpec& spec) const { return *models_.at(&spec); }

 private:
  uint64_t seed_;
  int threads_;
  std::map<const ModelSpec*, std::unique_ptr<Model>> models_;
};

}  // namespace redraft
