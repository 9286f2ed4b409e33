// What a process has one of: the catalog, the loaded models, and the threads that run them.
#pragma once

#include "engine/placement.hpp"
#include "graph/model.hpp"

namespace redraft {

/// It outlives its sessions. Only the thread that made it may load models or call `run`.
class Engine {
 public:
  explicit Engine(Catalog catalog);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const Catalog& catalog() const { return catalog_; }

  /// Sets each device's budget. Refuses a device that is absent.
  void set_budgets(const Budgets& budgets);

  /// Creates the model, unless the one of that name is the same. `seed` is the run's.
  std::shared_ptr<LoadedModel> load(const ModelSpec& spec, uint64_t seed, int threads);

  /// The next `load` creates the model afresh, as it must once a session has trained it.
  void forget(const ModelSpec& spec) { models_.erase(spec.name); }

  /// The call cache of all runs. Opened on first use.
  CallCache& shared_cache();

  /// The pool is for all that is no local model's call: walking a graph, hashing, storing pictures.
  /// Each task gets as far as its first wait before the next starts, so items
  /// reach their first model in order.
  Task<> run_in_pool(Task<> task) { return start_in_order(starter_, std::move(task)); }

  /// Returns when `task` has ended. The tasks that it spawns beside itself share its one thread.
  void run(Task<> task);

  /// That thread.
  Executor coordinator() { return coordinator_.get_executor(); }

 private:
  Executor worker_of(const ModelSpec& spec);

  struct Entry {
    Record identity;
    std::shared_ptr<LoadedModel> model;
  };

  Catalog catalog_;
  ThreadPool coordinator_{1};
  ThreadPool pool_;
  Strand starter_{pool_.get_executor()};

  // The thread that waits in `run` is the first device's worker. It also creates and trains the
  // models, and LibTorch would keep a second team of spinning threads for a second caller.
  boost::asio::io_context first_worker_;
  std::optional<Device> first_device_;
  std::map<Device, ThreadPool> device_workers_;
  std::map<std::string, ThreadPool> model_workers_;  ///< Of those with no device.

  std::optional<CallCache> shared_cache_;
  std::map<std::string, Entry> models_;  ///< By name.
};

}  // namespace redraft
