#include "host/call_queue.hpp"

#include <boost/asio/post.hpp>
#include <map>

#include "base/console.hpp"
#include "host/decoding.hpp"

namespace redraft {

struct CallQueue::Ticket {
  rd_item item;
  const CallMode& mode;
  Supervisor::Reply reply;
};

CallQueue::CallQueue(Instance& instance, size_t concurrency)
    : instance_(instance), concurrency_(concurrency) {}

Task<std::vector<Result>> CallQueue::call(std::span<const Request> requests, const CallMode& mode) {
  std::vector<Result> results = co_await attempt(requests, mode);
  for (const std::chrono::milliseconds delay : retry_delays) {
    const Subset<Request> again = with_status(RD_TRY_AGAIN, requests, results);
    if (!again.empty()) {
      co_await sleep_for(delay);
      again.scatter(co_await attempt(again.work, mode), store_in(results));
    }
  }
  // Replies are paid for, and smaller batches of them would take no less memory.
  const Subset<Request> starved = with_status(RD_OUT_OF_MEMORY, requests, results);
  if (!starved.empty() && instance_.park_others()) {
    starved.scatter(co_await attempt(starved.work, mode), store_in(results));
  }
  instance_.throw_if_fatal(results);
  co_return results;
}

Task<std::vector<Result>> CallQueue::attempt(
    std::span<const Request> requests, const CallMode& mode) {
  console::throw_if_cancelled();
  std::vector<Result> results(requests.size());
  const bool decodes = !instance_.choice().component->lazy_pictures;
  if (decodes && std::ranges::any_of(requests, lacks_pixels)) {
    co_await sleep_for({});  // Or the next window would not start meanwhile.
  }
  const Subset<Request> decoded =
      decodes ? decode_pictures(requests, 1, results) : Subset<Request>();
  const std::span<const Request> ready = decodes ? decoded.work : requests;

  rd::Lender lender;
  const rd_record sampling = lender.lend(mode.sampling);
  std::vector<Ticket> tickets;
  tickets.reserve(ready.size());
  for (size_t i = 0; i < ready.size(); ++i) {
    Result& result =
        results[decodes ? decoded.positions[i] : i] = {RD_CANCELLED};  // If never sent.
    tickets.push_back(
        {to_item(ready[i], sampling, lender), mode, {ready[i], mode.sampling, result}});
  }
  co_await until_released([&](const std::shared_ptr<void>& hold) {
    const std::scoped_lock lock(mutex_);
    const uint64_t first_group = groups_;
    for (Ticket& ticket : tickets) {
      ticket.item.group += first_group;
      groups_ = ticket.item.group + 1;
      waiting_.emplace_back(hold, &ticket);
    }
    if (!tickets.empty() && !std::exchange(is_calling_, true)) {
      post(threads_, [this] { call_plugin(); });
    }
  });
  co_return results;
}

int64_t CallQueue::backlog() {
  const std::scoped_lock lock(mutex_);
  return std::ssize(waiting_) + std::ssize(in_flight_);
}

void CallQueue::call_plugin() {
  const auto next = [](const rd_call* call) noexcept {
    return static_cast<CallQueue*>(call->context)->next();
  };
  const auto emit = [](const rd_call* call, const rd_item* item, const rd_result* result) noexcept {
    static_cast<CallQueue*>(call->context)->emit(item, result);
  };
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    mode_ = waiting_.front()->mode;
    was_asked_ = emitted_twice_ = false;
    lock.unlock();
    Result ending;
    try {
      rd::Lender lender;
      const rd_call call{
          sizeof(rd_call), this, mode_.flags, nullptr, lender.lend(mode_.sampling), next, emit};
      rd::checked([&](const rd_error* error) {
        return instance_.call(instance_.call_function(), call, error);
      });
    } catch (const rd::Error& error) {
      ending = {known_status(error.status()), {}, error.what()};
    } catch (const std::exception& error) {
      ending = {RD_FATAL, {}, error.what()};
    }
    end_call(emitted_twice_ ? Result{RD_FATAL, {}, emitted_twice} : ending);
    lock.lock();
  }
  is_calling_ = false;
}

/// A call's failure goes to the items that the plugin had. If it had none, it goes to the run that
/// it last answered, or else to the items in line, which would otherwise wait for ever.
void CallQueue::end_call(const Result& ending) {
  const Result unanswered = ending.ok() ? Result{RD_FATAL, {}, left_unanswered} : ending;
  settle_emitted();
  std::unique_lock lock(mutex_);
  if (in_flight_.empty() && last_ && ends_the_run(ending.status)) {
    last_->mode.supervisor->fail(ending);
  } else if (in_flight_.empty() && !last_ && (!ending.ok() || !was_asked_)) {
    for (const TicketPtr& ticket : std::exchange(waiting_, {})) {
      ticket->reply.result = unanswered;
    }
  }
  for (const auto& [item, ticket] : std::exchange(in_flight_, {})) {
    ticket->reply.result = unanswered;
    emitted_.emplace_back(ticket)->reply.is_dropped = true;
  }
  lock.unlock();
  settle_emitted();
  lock.lock();
  last_.reset();
}

/// Replies are stored before their places are filled, so a kill loses only the calls in flight.
const rd_item* CallQueue::next() {
  settle_emitted();
  const std::scoped_lock lock(mutex_);
  was_asked_ = true;
  const bool mixes = instance_.choice().component->sampling_per_item;
  const auto can_join = [&](const TicketPtr& ticket) {
    return ticket->mode.flags == mode_.flags && (mixes || ticket->mode.sampling == mode_.sampling);
  };
  while (in_flight_.size() < concurrency_) {
    const auto at = std::ranges::find_if(waiting_, can_join);
    if (at == waiting_.end()) {
      break;
    }
    const Supervisor::Reply& reply = (*at)->reply;
    const auto admission = (*at)->mode.supervisor->admit(reply.request, reply.sampling);
    if (admission == Supervisor::Admission::later) {
      break;
    }
    const TicketPtr ticket = std::move(*at);
    waiting_.erase(at);
    if (admission == Supervisor::Admission::now) {
      last_.reset();
      in_flight_[&ticket->item] = ticket;
      return &ticket->item;
    }
  }
  return nullptr;
}

void CallQueue::emit(const rd_item* item, const rd_result* result) {
  Result kept = keep_result(result);
  const std::scoped_lock lock(mutex_);
  const auto found = in_flight_.extract(item);
  if (!found) {
    emitted_twice_ = true;
    return;
  }
  found.mapped()->reply.result = std::move(kept);
  emitted_.push_back(found.mapped());
  if (emitted_.size() == 1) {
    post(threads_, [this] { settle_emitted(); });
  }
}

/// The replies that come during one write to the cache share the next.
void CallQueue::settle_emitted() {
  const std::scoped_lock one_at_a_time(settling_);
  std::unique_lock lock(mutex_);
  const std::vector<TicketPtr> tickets = std::exchange(emitted_, {});
  lock.unlock();
  std::map<Supervisor*, std::vector<Supervisor::Reply>> replies;
  for (const TicketPtr& ticket : tickets) {
    replies[ticket->mode.supervisor].push_back(ticket->reply);
  }
  for (const auto& [supervisor, its_own] : replies) {
    supervisor->settle(its_own);
  }
  lock.lock();
  if (!tickets.empty() && in_flight_.empty()) {
    last_ = tickets.back();
  }
}

}  // namespace redraft
