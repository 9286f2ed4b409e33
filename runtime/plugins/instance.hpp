// A component, loaded and created: in this process, or in a child behind the same tables.
#pragma once

#include <redraft/plugin.h>

#include <mutex>

#include "memory/host_memory.hpp"
#include "plugins/catalog.hpp"
#include "plugins/exchange.hpp"

namespace redraft {

/// Safe on any thread: calls take turns, and their memory is charged to the instance's name.
class Instance {
 public:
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

  /// As `call`, but as a run needs it: retries the items that say to try again, and throws for a
  /// failure that ends the run.
  std::vector<Result> serve(
      rd_call_function function, std::span<const Request> requests, const CallMode& mode = {});

  bool has_table(const char* id) const { return find_table(id) != nullptr; }

  /// A table that the manifest promises. Throws a UsageError when the library lacks it.
  template <class Table>
  Table table(const char* id) const {
    return rd::read_struct(static_cast<const Table*>(require_table(id)));
  }

  /// Runs `function(self)` in the instance's turn.
  template <class Function>
  auto enter(Function function) {
    const std::scoped_lock lock(mutex_);
    const Ledger::Turn turn(host_ledger(), account_, choice_.component->uses_device);
    return function(self_);
  }

  /// Throws when a result is one that ends the run, rather than its item.
  void throw_if_fatal(const Result& result) const;

  /// Ends the run, naming this instance.
  [[noreturn]] void throw_fatal(rd_status status, const std::string& message) const;

 private:
  void create(uint64_t seed, int threads);
  void destroy();
  const void* find_table(const char* id) const;
  const void* require_table(const char* id) const;
  std::string explain(rd_status status, const std::string& message) const;

  std::string name_;
  Choice choice_;
  rd_component component_{};
  Account& account_;
  std::mutex mutex_;
  void* self_ = nullptr;
};

}  // namespace redraft
