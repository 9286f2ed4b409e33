// What the calls of one run share, and no other run sees.
#pragma once

#include <chrono>
#include <mutex>
#include <optional>

#include "store/call_cache.hpp"
#include "store/usage.hpp"

namespace redraft {

/// For how long each node of the present stage has had a call under way. Safe on any thread.
class NodeTimes {
 public:
  using Clock = std::chrono::steady_clock;

  /// Times one call until it is destroyed. Time in which a node's calls overlap counts once.
  class Timer {
   public:
    Timer(
        NodeTimes& times,
        const std::string& path,
        const std::string& model,
        size_t items,
        Clock::time_point began = Clock::now());
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

   private:
    NodeTimes& times_;
    size_t node_;
  };

  /// Those that another rank's calls had.
  void add_items(const std::string& path, const std::string& model, int64_t items);

  /// Carries on from what `to_record` gave for the stage, which may be null.
  void continue_from(const Value& earlier);

  /// {PATH: {model, calls, items, seconds}}
  Record to_record() const;

 private:
  struct Spent {
    std::string path;
    std::string model;
    int64_t calls = 0;
    int64_t items = 0;
    double seconds = 0;
    int64_t under_way = 0;
    Clock::time_point counted_until;

    void add_under_way(int64_t count, Clock::time_point now);
  };

  size_t place_of(const std::string& path, const std::string& model);

  mutable std::mutex mutex_;
  std::vector<Spent> nodes_;
  std::map<std::string, size_t> places_;  ///< In `nodes_`, by path.
};

struct RunState {
  UsageLog usage;
  NodeTimes times;
  std::optional<CallCache> own_cache;  ///< The run opens it before any call.

  /// Once something has failed in a way that ends the run, no model starts another call.
  void halt(const std::exception_ptr& cause);

  /// Halts it because the stage has stopped, so that the calls still under way end soon.
  void cancel();

  bool is_halted() const;

  /// Throws the first cause.
  void throw_if_halted() const;

 protected:
  void resume();

 private:
  mutable std::mutex mutex_;
  std::exception_ptr halted_by_;
};

}  // namespace redraft
