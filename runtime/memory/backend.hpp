// Where a ledger's blocks come from.
#pragma once

#include <cstddef>

namespace redraft {

struct Account;

/// A queue of work on a GPU. Null on the CPU.
using Stream = void*;

/// What a block was charged, and to whom.
struct Charge {
  Account* account;
  size_t size;
};

/// Safe on any thread.
class Backend {
 public:
  static constexpr size_t alignment = 64;

  virtual ~Backend() = default;

  /// Null when the device is full. Keeps `charge` with the block. One of no bytes has an address of
  /// its own too.
  virtual void* allocate(size_t size, Charge charge, Stream stream) = 0;

  virtual Charge deallocate(void* block, Stream stream) = 0;

  /// Gives the memory of freed blocks back to the system.
  virtual void trim() = 0;

  /// The most that it may take of the device, with the freed blocks that it keeps.
  virtual void set_budget(size_t /*bytes*/) {}

  /// See streams.h.
  virtual Stream stream(bool /*holds_device*/) { return nullptr; }
  virtual void record(void* /*block*/, Stream /*stream*/) {}

  /// Waits for the work on the turn's stream.
  virtual void end_turn(Stream /*stream*/) noexcept {}
};

}  // namespace redraft
