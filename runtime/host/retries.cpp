// Instance's retries: for an item that says to try again, and for memory that ran out.
#include <fmt/format.h>

#include <shared_mutex>
#include <thread>

#include "base/console.hpp"
#include "host/decoding.hpp"
#include "host/instance.hpp"

namespace redraft {

namespace {

/// Local calls share this, as a tool and a model may work at once. A last attempt holds it alone.
std::shared_mutex& local_calls() {
  static std::shared_mutex mutex;
  return mutex;
}

}  // namespace

Subset<Request> with_status(
    rd_status status, std::span<const Request> requests, const std::vector<Result>& results) {
  Subset<Request> subset;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].status == status) {
      subset.add(i, requests[i]);
    }
  }
  return subset;
}

std::vector<Result> Instance::serve(
    rd_call_function function, std::span<const Request> requests, const CallMode& mode) {
  const auto attempt = [&](std::span<const Request> some, uint32_t flags) {
    return call(function, some, {mode.sampling, mode.flags | flags, mode.supervisor});
  };
  const auto here = [&](std::span<const Request> share) {
    return serve(Work::calling, share, attempt, mode.batch_limit);
  };
  return function == component_.call ? dispatcher().call(requests, mode, here) : here(requests);
}

std::vector<Result> Instance::serve(
    Work work, std::span<const Request> requests, const FlaggedAttempt& call, BatchLimit* limit) {
  const FlaggedAttempt attempt = [&](std::span<const Request> some, uint32_t flags) {
    const auto with_flags = [&](std::span<const Request> ready) { return call(ready, flags); };
    return choice_.component->lazy_pictures ? with_flags(some)
                                            : call_with_pixels(some, threads_, with_flags);
  };
  if (limit == nullptr) {
    limit = work == Work::training ? &training_limit_ : &call_limit_;
  }
  console::throw_if_cancelled();
  std::vector<Result> results = attempt_within_memory(requests, attempt, *limit);
  for (const std::chrono::milliseconds delay : retry_delays) {
    const Subset<Request> again = with_status(RD_TRY_AGAIN, requests, results);
    if (again.empty()) {
      break;
    }
    std::this_thread::sleep_for(delay);
    again.scatter(attempt_within_memory(again.work, attempt, *limit), store_in(results));
  }
  return results;
}

/// Parking comes first, since it leaves the batches, and so the rounding, as they were. Then the
/// plugin may shrink its own batches, and only then are its calls halved.
std::vector<Result> Instance::attempt_within_memory(
    std::span<const Request> requests, const FlaggedAttempt& attempt, BatchLimit& limit) {
  const bool is_local = !choice_.component->remote;
  const auto beside_others = [&](std::span<const Request> some, uint32_t flags) {
    const auto shared =
        is_local ? std::shared_lock(local_calls()) : std::shared_lock<std::shared_mutex>();
    return attempt(some, flags);
  };
  std::vector<Result> all;
  while (all.size() < requests.size()) {
    const auto part =
        requests.subspan(all.size(), std::min(limit.load(), requests.size() - all.size()));
    std::vector<Result> results = beside_others(part, 0);
    Subset<Request> starved = with_status(RD_OUT_OF_MEMORY, part, results);
    if (!starved.empty() && (park_others() || residency_)) {
      starved.scatter(beside_others(starved.work, RD_CALL_SHRINK), store_in(results));
      starved = with_status(RD_OUT_OF_MEMORY, part, results);
    }
    // A service's replies are paid for, and smaller batches of them would take no less memory.
    if (!starved.empty() && part.size() > 1 && is_local) {
      limit = (part.size() + 1) / 2;
      console::warn(
          fmt::format("'{}' ran out of memory, and now takes {} at a time", name_, limit.load()));
      starved.scatter(attempt_within_memory(starved.work, attempt, limit), store_in(results));
    } else if (!starved.empty() && is_local) {
      // The last resort: no other call runs, and the model is parked too, which drops its caches.
      const std::scoped_lock alone(local_calls());
      park_others();
      if (residency_) {
        manager_of(choice_.device).park_all_but(nullptr);
      }
      starved.scatter(attempt(starved.work, RD_CALL_SHRINK), store_in(results));
    }
    throw_if_fatal(results);
    if (results.size() == requests.size()) {
      return results;
    }
    std::ranges::move(results, std::back_inserter(all));
  }
  return all;
}

void Instance::retry_on_oom(const std::function<void()>& body) {
  try {
    body();
  } catch (const rd::Error& error) {
    if (error.status() != RD_OUT_OF_MEMORY || !park_others()) {
      throw;
    }
    body();
  }
}

/// A model on a GPU needs some main memory too, and the plugin does not say which ran out.
bool Instance::park_others() {
  bool freed = residency_ && manager_of(choice_.device).park_all_but(&*residency_);
  if (!residency_ || choice_.device != RD_DEVICE_CPU) {
    freed = manager_of(RD_DEVICE_CPU).park_all_but(nullptr) || freed;
  }
  return freed;
}

}  // namespace redraft
