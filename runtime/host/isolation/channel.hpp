// Messages between the runtime and a child process. They are private to one installation.
//
// The child sends                         The runtime answers with
// hello, with the protocol's version      `create`, whose output lists the instance's functions
// done, with a status and an output; or   The next request, named for a function of the ABI.
//   fault, with an uncaught exception       `write_gradients` returns what `gradients` lent.
//                                           Closing the socket destroys the instance.
// trade, with results and a count         Up to that many items
// weigh, with an item's logp and kl       Their weights
// decode, with a file                     The image
// log, progress                           Nothing
//
// A message is a record. On the socket it is two little-endian 32-bit sizes, then two packed
// values: the list that describes its attachments, and the record. The attachments themselves are
// in the shared memory, which each message overwrites. That is safe because the child waits for
// an answer to any message that can have attachments, and the runtime sends nothing but answers.
#pragma once

#include <stdexcept>

#include "base/value.hpp"
#include "host/isolation/shared_memory.hpp"

namespace redraft::child {

constexpr int64_t protocol_version = 1;

/// Where a child finds its end of the channel.
constexpr int socket_number = 3;
constexpr int memory_number = 4;

/// Not counting attachments.
constexpr size_t max_message_size = 64 << 20;

struct Closed : std::runtime_error {
  Closed() : std::runtime_error("the other process has hung up") {}
};

/// One thread may send while another receives.
class Channel {
 public:
  /// `on_stall` is called ten times a second while the other side does nothing, and may throw.
  Channel(Descriptor socket, Descriptor memory, std::function<void()> on_stall = {})
      : socket_(std::move(socket)), memory_(std::move(memory)), on_stall_(std::move(on_stall)) {}

  /// Throws Closed, or an rd::Error before anything is sent.
  void send(const Record& message);

  /// Throws Closed, or an rd::Error for a message that is malformed or past a limit.
  Record receive();

  /// The first byte of the shared memory, which a busy child can poll.
  bool cancelled() const;
  void set_cancelled(bool cancelled);

  /// Frees the shared memory that an unusually large message took. Only between messages.
  void trim();

  /// Sends nothing more, but can still receive.
  void hang_up();

 private:
  void read(std::span<char> data);
  size_t advance(ssize_t count, short event);

  Descriptor socket_;
  SharedMemory memory_;
  std::function<void()> on_stall_;
};

}  // namespace redraft::child
