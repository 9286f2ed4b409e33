#include "server/batcher.hpp"

#include <boost/asio/post.hpp>

namespace redraft::server {

namespace {

using namespace std::chrono_literals;

constexpr std::chrono::steady_clock::duration longest_patience = 100ms;

FailurePtr failure_from(const std::exception& error) {
  const auto* own = dynamic_cast<const rd::Error*>(&error);
  return std::make_shared<Failure>(own != nullptr ? own->status() : RD_FATAL, "", error.what());
}

}  // namespace

Batcher::Batcher(
    Session& session,
    std::span<const ServedGraph* const> graphs,
    std::function<bool()> is_short_of_memory)
    : session_(session), is_short_of_memory_(std::move(is_short_of_memory)) {
  for (const ServedGraph* graph : graphs) {
    queues_.push_back({graph});
  }
}

void Batcher::run() {
  session_.engine.run(run_all());
}

std::future<void> Batcher::submit(const std::shared_ptr<Job>& job) {
  const auto done = std::make_shared<std::promise<void>>();
  std::shared_ptr<Job> held(job.get(), [job, done](Job* /*same*/) { done->set_value(); });
  post(session_.engine.coordinator(), [this, held = std::move(held)] {
    Queue& queue = *std::ranges::find(queues_, held->graph, &Queue::graph);
    for (size_t lane = 0; lane < held->lanes.size(); ++lane) {
      queue.waiting.push_back({held, lane});
    }
    changed_.notify();
  });
  return done->get_future();
}

void Batcher::abandon(const std::shared_ptr<Job>& job) {
  post(session_.engine.coordinator(), [this, job] {
    Queue& queue = *std::ranges::find(queues_, job->graph, &Queue::graph);
    std::erase_if(queue.waiting, [&](const Ticket& ticket) { return ticket.job == job; });
    changed_.notify();
  });
}

void Batcher::stop() {
  post(session_.engine.coordinator(), [this] {
    is_stopping_ = true;
    changed_.notify();
  });
}

Task<> Batcher::run_all() {
  std::vector<Task<>> tasks;
  tasks.reserve(queues_.size() + 1);
  for (Queue& queue : queues_) {
    tasks.push_back(feed(queue));
  }
  tasks.push_back(recover());
  return all(std::move(tasks));
}

Task<> Batcher::feed(Queue& queue) {
  const Executor here = co_await boost::asio::this_coro::executor;
  const size_t size = queue.graph->window_size();
  while (true) {
    co_await changed_.wait([&] { return !queue.waiting.empty() || is_stopping_; });
    if (queue.waiting.empty()) {
      changed_.notify();
      co_return;
    }
    co_await changed_.wait([&] { return has_room(queue); }, 10ms);  // A backlog shrinks unnoticed.
    co_await changed_.wait(
        [&] { return queue.waiting.size() >= std::min(queue.expected, size); },
        queue.patience_ends - Clock::now());
    std::vector<Ticket> window;
    const bool may_begin = has_room(queue);
    for (; may_begin && !queue.waiting.empty() && window.size() < size; queue.waiting.pop_front()) {
      window.push_back(std::move(queue.waiting.front()));
    }
    if (!window.empty()) {
      ++under_way_;
      ++queue.under_way;
      spawn(here, run_window(queue, std::move(window)));
    }
  }
}

/// While a local model is busy, items gain more by waiting for a larger window.
bool Batcher::has_room(const Queue& queue) const {
  if (session_.is_halted() || !suspects_.empty()) {
    return false;
  }
  const bool is_wanted =
      queue.under_way == 0 || queue.graph->window_size() == 1 || session_.backlog().local == 0;
  return under_way_ == 0 ||
         (queue.under_way < queue.graph->most_windows() && is_wanted && !is_short_of_memory_());
}

Task<> Batcher::run_window(Queue& queue, std::vector<Ticket> window) {
  const Clock::time_point began = Clock::now();
  try {
    co_await session_.engine.run_in_pool(answer(window));
  } catch (const std::exception&) {
    suspects_.push_back(window);
  }
  const Clock::time_point now = Clock::now();
  queue.expected = window.size() + queue.waiting.size();
  queue.patience_ends = now + std::min((now - began) / 2, longest_patience);
  --queue.under_way;
  if (--under_way_ == 0) {
    session_.start_afresh();
  }
  changed_.notify();
}

Task<> Batcher::answer(const std::vector<Ticket>& window) const {
  std::vector<Lane> lanes;
  for (const auto& [job, lane] : window) {
    const size_t root = lanes.size();
    lanes.emplace_back(job->lanes[lane]).root = root;
  }
  std::vector<LaneResult> results = co_await window.front().job->graph->run_window(lanes);
  for (size_t i = 0; i < window.size(); ++i) {
    const auto& [job, lane] = window[i];
    job->results[job->lanes[lane].root] = std::move(results[i]);
  }
}

/// What would end a run, such as a cap that is reached, ends every window that is under way. Each
/// is tried again with nothing beside it, and halved until the items that cause it are found.
Task<> Batcher::recover() {
  const auto is_over = [this] {
    const auto is_empty = [](const Queue& queue) { return queue.waiting.empty(); };
    return is_stopping_ && std::ranges::all_of(queues_, is_empty);
  };
  while (true) {
    co_await changed_.wait([&] { return under_way_ == 0 && (!suspects_.empty() || is_over()); });
    if (suspects_.empty()) {
      co_return;
    }
    const std::vector<Ticket> window = suspects_.front();
    try {
      co_await session_.engine.run_in_pool(answer(window));
    } catch (const std::exception& error) {
      if (window.size() == 1) {
        const auto& [job, lane] = window.front();
        job->results[job->lanes[lane].root].fault = failure_from(error);
      } else {
        const auto middle = window.begin() + std::ssize(window) / 2;
        suspects_.emplace_back(window.begin(), middle);
        suspects_.emplace_back(middle, window.end());
      }
    }
    session_.start_afresh();
    suspects_.pop_front();
    changed_.notify();
  }
}

}  // namespace redraft::server
