#include "host/isolation/relay.hpp"

#include <deque>
#include <map>
#include <ranges>
#include <redraft/cxx/marshal.hpp>

#include "host/isolation/training_messages.hpp"

namespace redraft::child {

namespace {

class Relay {
 public:
  Relay(Child& child, const rd_call& call, const rd_objective* objective)
      : child_(child), call_(call), objective_(objective) {}

  void run(std::string_view function) {
    const uint32_t training = objective_ != nullptr ? objective_->flags : 0;
    const Record request{
        {"type", function},
        {"flags", call_.flags},
        {"sampling", rd::keep(call_.sampling)},
        {"objective", training}};
    if (adds_gradients()) {
      child_.note_training();
    }
    while (true) {
      try {
        child_.request(request, [this](const Record& message) { return on_message(message); });
        if (!in_flight_.empty()) {
          throw rd::Error(RD_FATAL, "it returned without emitting a result for every item");
        }
        if (throttled_ && (!retries_.empty() || call_.next(&call_) != nullptr)) {
          throw child_.out_of_memory();
        }
        if (retries_.empty()) {
          return;
        }
        retries_.pop_front();
      } catch (const Fault& fault) {
        if (adds_gradients()) {  // Some may have been added, so no item can be tried again.
          throw rd::Error(RD_FATAL, fault.what());
        }
        blame(fault);
      }
    }
  }

 private:
  using Items = std::deque<const rd_item*>;

  bool adds_gradients() const {
    return objective_ != nullptr && (objective_->flags & RD_TRAIN_CHECK_ONLY) == 0;
  }

  void blame(const Fault& fault) {
    Items suspects;
    for (const auto& [handle, item] : std::exchange(in_flight_, {})) {
      suspects.push_back(item);
    }
    if (!retries_.empty() && retries_.front().empty()) {
      retries_.pop_front();
    }
    if (suspects.empty()) {
      child_.note_fault(std::nullopt, fault);
    } else if (suspects.size() == 1) {
      const std::string id(rd::view(suspects.front()->id));
      emit(suspects.front(), fault.status(), *fault.output, fault.what());
      child_.note_fault(id, fault);
    } else if (fault.status() == RD_TIMED_OUT) {  // Each halving would wait as long again.
      for (const rd_item* suspect : suspects | std::views::reverse) {
        retries_.push_front({suspect});
      }
    } else {
      const auto middle = suspects.begin() + std::ssize(suspects) / 2;
      retries_.emplace_front(middle, suspects.end());
      retries_.emplace_front(suspects.begin(), middle);
    }
  }

  Record on_message(const Record& message) {
    if (message["type"].text() == "weigh" && objective_ != nullptr) {
      return weigh(message);
    }
    for (const Value& result : message["results"].list()) {
      accept(result.record());
    }
    throttled_ = child_.fit() != Fit::within;
    return {{"items", take_items(throttled_ ? 0 : message["take"].integer())}};
  }

  const rd_item* item_of(const Record& message) const {
    const auto found = in_flight_.find(message["handle"].integer());
    if (found == in_flight_.end()) {
      throw rd::Error(RD_FATAL, "it emitted an item twice, or one that it was never given");
    }
    return found->second;
  }

  void accept(const Record& result) {
    const rd_status status = status_in(result);
    if (child_.fit() == Fit::past_budget && !adds_gradients() && !child_.is_remote()) {
      emit(item_of(result), RD_OUT_OF_MEMORY, {}, child_.out_of_memory().what());
    } else {
      emit(item_of(result), status, result["output"].record(), result["message"].text());
      if (child_.fit() != Fit::within) {
        child_.note_excess();
      }
    }
    in_flight_.erase(result["handle"].integer());
    child_.note_success();
  }

  void emit(const rd_item* item, rd_status status, const Record& output, std::string_view message) {
    rd::Lender lender;
    const rd_result result{sizeof(rd_result), status, lender.lend(output), rd::to_c(message)};
    call_.emit(&call_, item, &result);
  }

  const rd_item* next() {
    if (retries_.empty()) {
      return call_.next(&call_);
    }
    Items& offered = retries_.front();
    if (offered.empty()) {
      return nullptr;
    }
    const rd_item* item = offered.front();
    offered.pop_front();
    return item;
  }

  List take_items(int64_t count) {
    List items;
    while (std::ssize(items) < count) {
      const rd_item* item = next();
      if (item == nullptr) {
        break;
      }
      in_flight_[++last_handle_] = item;
      items.emplace_back(
          Record{
              {"handle", last_handle_},
              {"id", rd::view(item->id)},
              {"seed", item->seed},
              {"group", item->group},
              {"input", rd::keep(item->input)},
              {"sampling", rd::keep(item->sampling)}});
    }
    return items;
  }

  Record weigh(const Record& message) const {
    return answer_weigh_message(message, objective_->flags, [&](const rd_steps& steps) {
      objective_->weigh(objective_, item_of(message), &steps);
    });
  }

  Child& child_;
  const rd_call& call_;
  const rd_objective* objective_;
  std::map<int64_t, const rd_item*> in_flight_;
  int64_t last_handle_ = 0;
  bool throttled_ = false;  ///< The child asked for items while it was past its limit.

  /// Each gets a request of its own, before any new item is pulled.
  std::deque<Items> retries_;
};

}  // namespace

void relay(
    Child& child, std::string_view function, const rd_call& call, const rd_objective* objective) {
  Relay(child, call, objective).run(function);
}

}  // namespace redraft::child
