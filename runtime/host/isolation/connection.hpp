// The connection to one child process: sends it requests, answers its messages, and detects hangs.
#pragma once

#include "host/isolation/channel.hpp"
#include "host/isolation/memory_usage.hpp"
#include "host/isolation/process.hpp"

namespace redraft::child {

/// A failure that the plugin did not intend: a crash, a hang, nonsense, or an uncaught exception.
/// Its status is the one for an item that is found to be the cause.
struct Fault : rd::Error {
  Fault(rd_status status, const std::string& message, Record output = {})
      : Error(status, message), output(std::make_shared<Record>(std::move(output))) {}

  std::shared_ptr<const Record> output;  ///< For that item: an exception's `traceback`.
};

/// RD_FATAL for a number that is no status.
rd_status status_in(const Record& message);

/// Answers the messages that belong to one request. Throws for any other.
using MessageHandler = std::function<Record(const Record& message)>;

class Connection {
 public:
  /// Keeps `usage` up to date for as long as the process lives.
  Connection(const Command& command, double hang_seconds, MemoryUsage& usage);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Gives the child a few seconds to destroy its instance.
  ~Connection();

  /// The request's output. Throws the child's own status as an rd::Error, or else a Fault.
  Record request(const Record& message, const MessageHandler& handler = {});

  /// How the process ended, or nothing while it can take requests.
  const std::optional<std::string>& exit_reason();

  /// From now on the child is not killed for being slow to notice a cancellation.
  void protect() { protected_ = true; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Endpoints;
  Connection(const Command& command, double hang_seconds, MemoryUsage& usage, Endpoints ends);

  Record round_trip(const Record& message, const MessageHandler& handler);
  Record await_final_message(const MessageHandler& handler);
  void send_with_limits(Record message);
  void watch();
  [[noreturn]] void kill_and_throw(rd_status status, const std::string& cause);

  MemoryUsage& usage_;
  std::optional<Process> process_;
  Channel channel_;
  std::chrono::duration<double> hang_time_;
  std::optional<std::string> exit_reason_;
  Clock::time_point last_progress_;
  Clock::time_point last_uncancelled_;
  bool has_handshake_ = false;
  bool told_cancelled_ = false;
  bool protected_ = false;
};

}  // namespace redraft::child
