// What the runtime asks of the CUDA module. The two are built together, so this is no ABI.
#pragma once

#include <memory>

#include "memory/backend.hpp"

namespace redraft {

/// One GPU. Safe on any thread. A fault of the device stays with it, so the functions that must not
/// throw leave it for the next that may.
class Gpu {
 public:
  /// Its memory is taken and given back in pieces of this size.
  static constexpr size_t segment_size = size_t{16} << 20;

  virtual ~Gpu() = default;

  /// What no process has taken.
  virtual size_t free_memory() = 0;
  virtual size_t total_memory() = 0;

  virtual Stream create_stream() = 0;

  /// Work queued on `stream` from now on starts after all that is queued on `other` now.
  virtual void wait(Stream stream, Stream other) noexcept = 0;
  virtual void synchronize(Stream stream) noexcept = 0;

  /// Addresses for a whole number of segments. They have no memory yet, and last as long as the
  /// GPU.
  virtual void* reserve_addresses(size_t size) = 0;

  /// Gives a segment of those addresses memory. False when the GPU is full.
  virtual bool map(void* segment) = 0;

  /// No queued work may use it.
  virtual void unmap(void* segment) noexcept = 0;

  /// Main memory that every GPU copies to quickly, or null.
  virtual void* allocate_pinned(size_t size) = 0;
  virtual void deallocate_pinned(void* block) noexcept = 0;
};

/// Each function throws std::runtime_error with the driver's reason.
struct GpuDriver {
  int (*count)();
  std::unique_ptr<Gpu> (*open)(int index);
};

}  // namespace redraft

/// The module's one symbol.
extern "C" __attribute__((visibility("default"))) const redraft::GpuDriver redraft_gpu_driver;
