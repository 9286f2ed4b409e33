// A component, loaded and created: in this process, or in a child behind the same tables.
#pragma once

#include <redraft/plugin.h>

#include <array>
#include <chrono>
#include <mutex>

#include "base/subset.hpp"
#include "catalog/catalog.hpp"
#include "host/dispatcher.hpp"
#include "host/parking_folder.hpp"
#include "memory/host_memory.hpp"
#include "memory/manager.hpp"

namespace redraft {

/// Before each new try of the items that say to try again.
constexpr std::array<std::chrono::milliseconds, 3> retry_delays{
    std::chrono::milliseconds(50), std::chrono::milliseconds(100), std::chrono::milliseconds(200)};

/// The requests whose results have that status.
Subset<Request> with_status(
    rd_status status, std::span<const Request> requests, const std::vector<Result>& results);

/// Safe on any thread: calls take turns, and their memory is charged to the instance's name. One
/// that computes on a device is registered with that device's manager.
class Instance {
 public:
  /// One call to the plugin, with these flags added to its own: a result for each request.
  using FlaggedAttempt = std::function<std::vector<Result>(std::span<const Request>, uint32_t)>;

  /// Throws a UsageError when the plugin blames its options or files.
  Instance(std::string name, Choice choice, uint64_t seed, int threads);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  const std::string& name() const { return name_; }
  const Choice& choice() const { return choice_; }
  rd_call_function call_function() const { return component_.call; }

  std::vector<Result> call(std::span<const Request> requests, const CallMode& mode = {});

  /// The same through another function of the instance, from one of its tables.
  std::vector<Result> call(
      rd_call_function function, std::span<const Request> requests, const CallMode& mode = {});

  /// One call of `function`, with a source of items that is the caller's own.
  rd_status call(rd_call_function function, const rd_call& call, const rd_error* error);

  /// As `call`, but as a run needs it: decodes pictures unless the component takes them undecoded,
  /// retries the items that say to try again or that ran out of memory, and throws for a failure
  /// that ends the run.
  std::vector<Result> serve(
      rd_call_function function, std::span<const Request> requests, const CallMode& mode = {});
  std::vector<Result> serve(
      Work work,
      std::span<const Request> requests,
      const FlaggedAttempt& call,
      BatchLimit* limit = nullptr);

  bool has_table(const char* id) const { return find_table(id) != nullptr; }

  /// A table that the manifest promises. Throws a UsageError when the library lacks it.
  template <class Table>
  Table table(const char* id) const {
    return rd::read_struct(static_cast<const Table*>(require_table(id)));
  }

  /// Runs `function(self)` in the instance's turn, with room made for the work.
  template <class Function>
  auto enter(Function function, Work work = Work::upkeep) {
    std::optional<Manager::Lease> lease;
    if (residency_) {
      lease.emplace(*residency_, work);
    }
    const std::scoped_lock lock(mutex_);
    const Ledger::Turn turn(ledger_, account_, choice_.component->uses_device);
    return function(self_);
  }

  /// Enters a function of one of its tables, and throws its failure as `throw_fatal` does.
  template <class Function, class... Arguments>
  void invoke(Work work, Function function, Arguments... arguments) {
    enter_or_throw(work, [&](void* self, const rd_error* error) {
      return function(self, arguments..., error);
    });
  }

  /// The same for one whose last argument is a sink. Returns what it put there.
  template <class Function, class... Arguments>
  Record query(Work work, Function function, Arguments... arguments) {
    return rd::receive([&](const rd_sink* sink, const rd_error* /*error*/) {
      invoke(work, function, arguments..., sink);
      return RD_OK;
    });
  }

  /// `call`, on the stream that `enter` gives the instance.
  rd_call with_stream(rd_call call) const;

  /// Runs `body`, and if it throws RD_OUT_OF_MEMORY, once more with the other models parked.
  void retry_on_oom(const std::function<void()>& body);

  /// Parks the models that may be in its way. Returns whether that freed any memory.
  bool park_others();

  /// `serve` and Policy send their work through it.
  Dispatcher& dispatcher() { return dispatcher_ != nullptr ? *dispatcher_ : local_; }

  /// Null keeps the work in this process. Not safe beside a call.
  void set_dispatcher(Dispatcher* dispatcher) { dispatcher_ = dispatcher; }

  /// Ends the run, naming this instance.
  [[noreturn]] void throw_fatal(rd_status status, const std::string& message) const;

  /// The same for the first of them that ends a run.
  void throw_if_fatal(std::span<const Result> results) const;

 private:
  void create(uint64_t seed, int threads);
  void offer_to_park();
  void enter_or_throw(Work work, const std::function<rd_status(void*, const rd_error*)>& function);
  const std::filesystem::path& parking_folder();
  void destroy();
  std::vector<Result> attempt_within_memory(
      std::span<const Request> requests, const FlaggedAttempt& attempt, BatchLimit& limit);
  const void* find_table(const char* id) const;
  const void* require_table(const char* id) const;
  std::string explain(rd_status status, const std::string& message) const;

  std::string name_;
  Choice choice_;
  int threads_;
  rd_component component_{};
  Ledger& ledger_;
  Account& account_;
  std::mutex mutex_;
  void* self_ = nullptr;
  std::optional<ParkingFolder> parking_folder_;
  std::optional<Manager::Residency> residency_;
  Dispatcher local_;
  Dispatcher* dispatcher_ = nullptr;

  // For a caller that has none of its own.
  BatchLimit call_limit_{SIZE_MAX};
  BatchLimit training_limit_{SIZE_MAX};
};

}  // namespace redraft
