#include "plugins/exchange.hpp"

#include <optional>
#include <redraft/cxx/marshal.hpp>

namespace redraft {

namespace {

struct Slot {
  rd_item item;  // First, so that the plugin's pointer to it is also a pointer to the slot.
  size_t position;
};

rd_status known(rd_status status) {
  return status >= RD_OK && status <= RD_FATAL ? status : RD_FATAL;
}

Result keep_result(const rd_result* theirs) {
  try {
    if (!RD_HAS(rd_result, theirs, message)) {
      return {RD_FATAL, {}, "it emitted a result with no struct_size"};
    }
    const bool silent = theirs->status != RD_OK && theirs->message.size == 0;
    const std::string_view message = silent ? "no reason was given" : rd::view(theirs->message);
    return {known(theirs->status), rd::keep(theirs->output), std::string(message)};
  } catch (const std::exception& error) {
    return {RD_FATAL, {}, error.what()};
  }
}

/// Each item has its own slot and result, so `emit` needs no lock.
class Exchange {
 public:
  explicit Exchange(std::span<const Request> requests) : results_(requests.size()) {
    slots_.reserve(requests.size());
    for (const Request& request : requests) {
      const rd_item item{
          sizeof(rd_item),
          rd::to_c(request.id),
          request.seed,
          request.group,
          lender_.lend(request.input)};
      slots_.push_back({item, slots_.size()});
    }
  }

  std::vector<Result> run(const CallMode& mode, const Callee& callee) {
    const rd_call call{
        sizeof(rd_call), this, mode.flags, nullptr, lender_.lend(mode.sampling), next, emit};
    Result not_emitted{RD_FATAL, {}, "it returned without emitting a result for every item"};
    try {
      rd::checked([&](const rd_error* error) { return callee(&call, error); });
    } catch (const rd::Error& error) {
      not_emitted = {known(error.status()), {}, error.what()};
      if (ends_the_run(not_emitted.status) &&
          std::ranges::all_of(results_, &std::optional<Result>::has_value)) {
        std::ranges::fill(results_, not_emitted);  // Or the failure would go unseen.
      }
    }
    std::vector<Result> results;
    results.reserve(results_.size());
    for (std::optional<Result>& result : results_) {
      results.push_back(std::move(result).value_or(not_emitted));
    }
    return results;
  }

 private:
  static const rd_item* next(const rd_call* call) noexcept {
    auto& self = *static_cast<Exchange*>(call->context);
    return self.pulled_ < self.slots_.size() ? &self.slots_[self.pulled_++].item : nullptr;
  }

  static void emit(const rd_call* call, const rd_item* item, const rd_result* given) noexcept {
    auto& result = static_cast<Exchange*>(call->context)->results_[position_of(item)];
    result = result ? Result{RD_FATAL, {}, "it emitted an item twice"} : keep_result(given);
  }

  rd::Lender lender_;
  std::vector<Slot> slots_;
  size_t pulled_ = 0;
  std::vector<std::optional<Result>> results_;
};

}  // namespace

void assign_groups(std::vector<Request>& requests) {
  for (size_t i = 0; i < requests.size(); ++i) {
    const bool same = i > 0 && requests[i].input == requests[i - 1].input;
    requests[i].group = same ? requests[i - 1].group : i;
  }
}

size_t position_of(const rd_item* item) {
  return reinterpret_cast<const Slot*>(item)->position;
}

std::vector<Result> exchange(
    std::span<const Request> requests, const CallMode& mode, const Callee& callee) {
  return requests.empty() ? std::vector<Result>() : Exchange(requests).run(mode, callee);
}

}  // namespace redraft
