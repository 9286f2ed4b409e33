// Gathers the items of the requests that are waiting into windows, and runs those.
#pragma once

#include <future>

#include "server/served_graph.hpp"

namespace redraft::server {

/// The items of one request.
struct Job {
  const ServedGraph* graph = nullptr;
  std::vector<Lane> lanes;          ///< Of the sound ones. A lane's root is its item's place.
  std::vector<LaneResult> results;  ///< One for each item.
};

class Batcher {
 public:
  /// `is_short_of_memory` says whether windows that overlap would have the models swapped.
  Batcher(
      Session& session,
      std::span<const ServedGraph* const> graphs,
      std::function<bool()> is_short_of_memory);

  /// On the engine's thread. Returns after `stop`, once every job has its results.
  void run();

  // These three are safe on any thread.

  /// The future is ready once the job has all its results.
  std::future<void> submit(const std::shared_ptr<Job>& job);

  /// Its client has gone, so the items that have not begun get no results.
  void abandon(const std::shared_ptr<Job>& job);

  void stop();

 private:
  using Clock = std::chrono::steady_clock;

  /// The job is done when the last of its tickets is dropped.
  struct Ticket {
    std::shared_ptr<Job> job;
    size_t lane;
  };

  struct Queue {
    const ServedGraph* graph;
    std::deque<Ticket> waiting;
    int64_t under_way = 0;  ///< Windows.

    /// Clients that were just answered soon ask again, and the next window waits a little for as
    /// many items as there were. Or they would form two crowds that take turns.
    size_t expected = 0;
    Clock::time_point patience_ends;
  };

  Task<> run_all();
  Task<> feed(Queue& queue);
  bool has_room(const Queue& queue) const;
  Task<> run_window(Queue& queue, std::vector<Ticket> window);
  Task<> answer(const std::vector<Ticket>& window) const;
  Task<> recover();

  Session& session_;
  std::function<bool()> is_short_of_memory_;

  // All of these belong to the engine's coordinating thread.
  std::deque<Queue> queues_;
  std::deque<std::vector<Ticket>> suspects_;  ///< The windows that a fatal failure has ended.
  int64_t under_way_ = 0;
  bool is_stopping_ = false;
  Condition changed_;
};

}  // namespace redraft::server
