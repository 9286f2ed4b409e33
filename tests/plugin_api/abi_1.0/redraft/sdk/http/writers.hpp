// Threads that write requests, since encoding a picture takes long enough to hold up replies that
// have arrived.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <future>
#include <redraft/sdk/http/transfers.hpp>
#include <thread>

namespace rd::http {

/// Destroying it waits for the requests that are being written, and drops the others.
class Writers {
 public:
  /// Wakes `transfers` after each request.
  Writers(size_t most_threads, Transfers& transfers)
      : most_threads_(most_threads), transfers_(transfers) {}

  ~Writers() { std::ranges::for_each(threads_, &std::jthread::request_stop); }

  std::future<Request> add(std::packaged_task<Request()> task) {
    std::future<Request> written = task.get_future();
    {
      const std::scoped_lock lock(mutex_);
      tasks_.push_back(std::move(task));
    }
    added_.notify_one();
    if (threads_.size() < most_threads_) {
      threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
    }
    return written;
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (added_.wait(lock, stop, [this] { return !tasks_.empty(); }) && !stop.stop_requested()) {
      std::packaged_task<Request()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      transfers_.wake();
      lock.lock();
    }
  }

  size_t most_threads_;
  Transfers& transfers_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::packaged_task<Request()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace rd::http
