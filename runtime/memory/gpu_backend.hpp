#pragma once

#include <mutex>
#include <unordered_map>

#include "memory/arena.hpp"

namespace redraft {

/// A GPU's memory, through an allocator that keeps freed blocks. What it keeps is lost to other
/// processes, so that counts against the budget too.
class GpuBackend final : public Backend {
 public:
  /// By how much it may pass the budget, since blocks fill their segments only in part.
  static constexpr size_t slack = 4 * Gpu::segment_size;

  /// `gpu` must outlive it.
  explicit GpuBackend(Gpu& gpu) : gpu_(gpu) {}

  void* allocate(size_t size, Charge charge, Stream stream) override;
  Charge deallocate(void* block, Stream stream) override;
  void trim() override;
  void set_budget(size_t bytes) override;
  Stream stream(bool holds_device) override;
  void record(void* block, Stream stream) override;
  void end_turn(Stream stream) noexcept override;

 private:
  struct Block {
    Charge charge;
    std::span<std::byte> range;
    Stream stream;
    std::vector<Stream> recorded;
    std::unique_ptr<std::byte[]> stand_in;  ///< Gives a block of no bytes its address.
  };

  /// A plugin's own stream borrows from the computing one.
  Arena& arena_of(Stream stream) { return stream == moving_.stream() ? moving_ : computing_; }

  size_t taken() const { return computing_.mapped() + moving_.mapped() + charged_elsewhere_; }
  bool make_room(size_t bytes);
  bool map(Arena& arena, std::span<std::byte> range);
  void unmap_all_idle();
  void wait(Stream stream, Stream other);

  Gpu& gpu_;
  std::mutex mutex_;
  Arena computing_{gpu_};
  Arena moving_{gpu_};
  std::unordered_map<void*, Block> blocks_;
  size_t budget_ = 0;
  size_t charged_elsewhere_ = 0;
};

}  // namespace redraft
