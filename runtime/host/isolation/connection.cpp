#include "host/isolation/connection.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <csignal>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "base/pixels.hpp"
#include "host/isolation/proxy.hpp"
#include "memory/host_memory.hpp"

namespace redraft::child {

namespace {

using namespace std::chrono_literals;

constexpr auto time_to_exit = 10s;
constexpr auto time_to_cancel = 2s;
constexpr auto time_to_show_stack = 1s;

std::atomic<int64_t> exceptions;
std::atomic<int64_t> deaths;

Record decode(const Bytes& file) {
  try {
    return {{"image", decode_image(file, create_image)}};
  } catch (const rd::Error& error) {
    return {{"message", error.what()}};
  }
}

/// The error that a message which ends a request stands for, if any.
std::exception_ptr failure_in(const Record& message) {
  if (message["type"].text() == "fault") {
    ++exceptions;
    return std::make_exception_ptr(
        Fault(RD_BAD_INPUT, message["message"].text(), fields_of(message["output"])));
  }
  const rd_status status = status_in(message);
  if (status == RD_OK) {
    return nullptr;
  }
  return std::make_exception_ptr(
      rd::Error(status, message["message"].text(), message["option"].text()));
}

}  // namespace

rd_status status_in(const Record& message) {
  const int64_t status = message["status"].integer();
  return status >= RD_OK && status <= RD_FATAL ? static_cast<rd_status>(status) : RD_FATAL;
}

Faults faults_so_far() {
  return {exceptions, deaths};
}

struct Connection::Endpoints {
  Descriptor ours;
  Descriptor theirs;
  Descriptor memory = SharedMemory::create();

  Endpoints() {
    std::array<int, 2> pair{};
    or_throw(
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()), "cannot make a socket");
    ours = Descriptor(pair[0]);
    theirs = Descriptor(pair[1]);
  }
};

Connection::Connection(const Command& command, double hang_seconds, MemoryUsage& usage)
    : Connection(command, hang_seconds, usage, Endpoints()) {}

Connection::Connection(
    const Command& command, double hang_seconds, MemoryUsage& usage, Endpoints ends)
    : usage_(usage),
      process_(std::in_place, command, ends.theirs, ends.memory),
      channel_(
          std::move(ends.ours),
          std::move(ends.memory),
          [this] {
            if (process_->exit_reason()) {
              throw Closed();  // A process that it started may still hold the socket open.
            }
            watch();
          }),
      hang_time_(hang_seconds) {}

Connection::~Connection() {
  if (!process_) {
    return;
  }
  channel_.hang_up();
  hang_time_ = std::min<decltype(hang_time_)>(hang_time_, time_to_exit);
  last_progress_ = last_uncancelled_ = Clock::now();
  try {
    await_final_message({});  // What it logs on its way out.
  } catch (const Closed&) {
    process_->exit_reason(time_to_exit);
  } catch (const std::exception&) {
    process_.reset();
  }
  usage_.clear();
}

const std::optional<std::string>& Connection::exit_reason() {
  if (!exit_reason_) {
    if (const std::optional<std::string> how = process_->exit_reason()) {
      exit_reason_ = "its process " + *how;
      usage_.clear();
    }
  }
  return exit_reason_;
}

Record Connection::request(const Record& message, const MessageHandler& handler) {
  last_progress_ = last_uncancelled_ = Clock::now();
  std::exception_ptr failure;
  try {
    const Record last = round_trip(message, handler);
    channel_.trim();
    failure = failure_in(last);
    if (!failure) {
      return last["output"].record();
    }
  } catch (const Fault&) {
    throw;
  } catch (const Closed&) {
    kill_and_throw(
        RD_BAD_INPUT, "its process " + process_->exit_reason(time_to_exit).value_or("hung up"));
  } catch (const std::exception& error) {
    const auto* own = dynamic_cast<const rd::Error*>(&error);
    if (own != nullptr && own->status() == RD_OUT_OF_MEMORY) {
      kill_and_throw(RD_OUT_OF_MEMORY, error.what());
    }
    kill_and_throw(RD_BAD_INPUT, fmt::format("its process broke the protocol: {}", error.what()));
  }
  std::rethrow_exception(failure);
}

Record Connection::round_trip(const Record& message, const MessageHandler& handler) {
  if (!std::exchange(has_handshake_, true)) {
    const int64_t version = channel_.receive()["protocol"].integer();
    if (version != protocol_version) {
      kill_and_throw(
          RD_FATAL,
          fmt::format(
              "its process speaks version {} of the protocol, and this redraft version {}",
              version,
              protocol_version));
    }
  }
  watch();
  usage_.refresh();
  send_with_limits(message);
  return await_final_message(handler);
}

Record Connection::await_final_message(const MessageHandler& handler) {
  for (;; watch()) {
    Record message = channel_.receive();
    const std::string& type = message["type"].text();
    if (const Value* report = message.find("memory")) {
      usage_.record(report->list());
    }
    if (type == "done" || type == "fault") {
      return message;
    }
    if (type == "log") {
      const auto level = static_cast<int32_t>(message["level"].integer());
      console::plugin_log(level, message["message"].text());
    } else if (type == "progress") {
      console::plugin_progress(
          message["what"].text(), message["done"].integer(), message["total"].integer());
      last_progress_ = Clock::now();
    } else if (type == "decode") {
      channel_.send(decode(message["file"].bytes()));
    } else if (handler) {
      const Record answer = handler(message);
      send_with_limits(answer);
      // A message that brings no result and gets no item is no progress: it may be a hung loop's.
      if (type != "trade" || message["results"] != List() || answer["items"] != List()) {
        last_progress_ = Clock::now();
      }
    } else {
      throw rd::Error(RD_FATAL, "a message came at the wrong time");
    }
  }
}

void Connection::send_with_limits(Record message) {
  message.set("limits", usage_.limits());
  channel_.send(message);
}

void Connection::watch() {
  const Clock::time_point now = Clock::now();
  const bool cancelled = console::cancelled();
  if (std::exchange(told_cancelled_, cancelled) != cancelled) {
    channel_.set_cancelled(cancelled);
  }
  if (!cancelled) {
    last_uncancelled_ = now;
  } else if (!protected_ && now - last_uncancelled_ > time_to_cancel) {
    kill_and_throw(RD_CANCELLED, "interrupted");
  }
  if (now - last_progress_ > hang_time_) {
    process_->signal(SIGUSR1);  // Python prints where it is stuck.
    process_->exit_reason(time_to_show_stack);
    kill_and_throw(
        RD_TIMED_OUT,
        fmt::format(
            "its process made no progress for {} seconds, and was stopped; if the work is just "
            "slow, raise hang_timeout",
            hang_time_.count()));
  }
}

void Connection::kill_and_throw(rd_status status, const std::string& cause) {
  process_.reset();
  usage_.clear();
  exit_reason_ = cause;
  deaths += status == RD_BAD_INPUT ? 1 : 0;
  throw Fault(status, cause);
}

}  // namespace redraft::child
