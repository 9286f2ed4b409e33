// A model as one run calls it, prompted or not.
#pragma once

#include <map>

#include "graph/prompting.hpp"
#include "host/shared_server.hpp"

namespace redraft {

/// A plugin's instance, and where its calls run. It may outlive a run.
struct LoadedModel {
  LoadedModel(const ModelSpec& spec, uint64_t seed, int threads);

  ComponentSpec component;  ///< Its own copy, since a run may give it other defaults.
  Instance instance;
  std::optional<CallQueue> queue;        ///< For a remote model.
  std::atomic<int64_t> local_items = 0;  ///< In its calls, or waiting for its worker.
  std::optional<SharedServer> server;
  Executor pool;
  Executor worker;  ///< None for a prompted model, which runs on its backend's.
};

/// Safe on any thread. A failure that ends the run is thrown; any other is its item's result.
class Model {
 public:
  Model(
      const ModelSpec& spec,
      std::shared_ptr<LoadedModel> loaded,
      Model* backend,
      CallCache* shared_cache,
      RunState& run);

  /// For the node at `path`. With `testing`, a bad reply is the outcome, and is not asked for
  /// again.
  Task<std::vector<Answer>> call(
      const std::string& path, std::vector<Request> requests, const Testing* testing);

  LoadedModel& loaded() const { return *loaded_; }

  void forget_halving() {
    if (caller_) {
      caller_->forget_halving();
    }
  }

  /// The instance whose weights answer this model's calls.
  Instance& weights() { return answering().instance; }

  /// What `weights()` is to be trained on, so that this model answers each of `requests` with its
  /// target: {examples: [{input, target}, ...]}. A target may be null.
  std::vector<Result> examples(const std::vector<Request>& requests, const List& targets);

 private:
  LoadedModel& answering() const { return *(backend_ != nullptr ? backend_->loaded_ : loaded_); }
  Task<std::vector<Answer>> call_here(std::vector<Request> requests, const Testing* testing);

  const ModelSpec& spec_;
  std::shared_ptr<LoadedModel> loaded_;
  Model* backend_;
  RunState& run_;
  std::optional<Caller> caller_;        ///< Either this,
  std::optional<Prompting> prompting_;  ///< or this.
};

using Models = std::map<const ModelSpec*, std::unique_ptr<Model>>;

/// As Model::call.
using AskModel = std::function<Task<std::vector<Answer>>(
    const ModelSpec&, const std::string& path, std::vector<Request>, const Testing*)>;

}  // namespace redraft
