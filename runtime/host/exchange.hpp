// The host's side of one call: hands out items, and collects their results.
#pragma once

#include <redraft/call.h>

#include <atomic>
#include <functional>
#include <redraft/cxx/marshal.hpp>

#include "base/value.hpp"

namespace redraft {

struct Request {
  Record input;
  std::string id;
  uint64_t seed = 0;
  uint64_t group = 0;            ///< See rd_item.
  size_t tag = 0;                ///< The caller's own, by which it knows an item again.
  uint64_t positional_seed = 0;  ///< See Seed.
  std::string cache_key;         ///< Empty when its reply is not to be kept.

  /// For a prompted model that remembers, the earlier messages of each of its chats; else null.
  Value memory;
};

struct Result {
  rd_status status = RD_OK;
  Record output;
  std::string message;

  bool ok() const { return status == RD_OK; }
};

/// For Subset::scatter: puts each result at its position in `all`.
template <class Element>
auto store_in(std::vector<Element>& all) {
  return [&all](size_t position, Element element) { all[position] = std::move(element); };
}

/// Has a say in a call while it runs, on whichever thread the plugin uses. Must not throw.
class Supervisor {
 public:
  /// `later` is only for a remote model that has other items in flight.
  enum class Admission { now, later, never };

  struct Reply {
    const Request& request;
    const Record& sampling;
    Result& result;
    bool is_dropped = false;  ///< The plugin never emitted it, and its call failed.
  };

  virtual ~Supervisor() = default;

  /// When the plugin may have this item.
  virtual Admission admit(const Request& request, const Record& sampling) = 0;

  /// Sees the results as soon as they are emitted, and may change them.
  virtual void settle(std::span<const Reply> replies) = 0;

  /// A remote model has failed in a way that ends the run, after it had answered all of its items.
  virtual void fail(const Result& ending) = 0;
};

/// The most items in one call. It is halved when memory runs out.
using BatchLimit = std::atomic<size_t>;

struct CallMode {
  Record sampling;
  uint32_t flags = 0;
  Supervisor* supervisor = nullptr;
  BatchLimit* batch_limit = nullptr;
};

// How a plugin may break the rules of a call.
constexpr const char* emitted_twice = "it emitted an item twice";
constexpr const char* left_unanswered = "it returned without emitting a result for every item";

rd_item to_item(const Request& request, rd_record sampling, rd::Lender& lender);
Result keep_result(const rd_result* theirs);

/// RD_FATAL for a number that is no status.
rd_status known_status(rd_status status);

/// Gives adjacent requests with equal inputs the same group, and all others different ones.
void assign_groups(std::vector<Request>& requests);

/// The tag of the request behind an item that `exchange` has handed out.
size_t tag_of(const rd_item* item);

using Callee = std::function<rd_status(const rd_call*, const rd_error*)>;

/// One result for each request, in order. A callee that breaks the call's rules gives RD_FATAL.
std::vector<Result> exchange(
    std::span<const Request> requests, const CallMode& mode, const Callee& callee);

}  // namespace redraft
