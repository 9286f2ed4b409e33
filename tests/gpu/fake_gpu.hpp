// A GPU that keeps CUDA's rules for streams and mapped memory, and computes nothing.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <stdexcept>
#include <vector>

#include "memory/gpu.hpp"

namespace redraft::testing {

class FakeGpu : public Gpu {
 public:
  explicit FakeGpu(size_t capacity) : capacity_(capacity) {}

  ~FakeGpu() override {
    for (const auto& [start, size] : reserved_) {
      munmap(start, size);
    }
  }

  /// Queues work on the block, which crashes unless it has memory.
  void use(std::span<std::byte> block, Stream stream) {
    const std::scoped_lock lock(mutex_);
    for (size_t offset = 0; offset < block.size(); offset += segment_size) {
      block[offset] = block.back() = {};
    }
    uses_.push_back({block, stream, ++clock_of(stream)[stream]});
  }

  /// Whether work that is queued on `stream` now comes after all that has used this memory.
  bool is_safe(std::span<std::byte> block, Stream stream) {
    const std::scoped_lock lock(mutex_);
    return is_done(block, clock_of(stream));
  }

  size_t mapped = 0;
  int maps = 0;
  int unmapped_too_early = 0;
  int pinned_blocks = 0;
  bool is_broken = false;

  size_t total_memory() override { return capacity_; }

  size_t free_memory() override {
    const std::scoped_lock lock(mutex_);
    return capacity_ - mapped;
  }

  Stream create_stream() override {
    const std::scoped_lock lock(mutex_);
    return &streams_.emplace_back();
  }

  void wait(Stream stream, Stream other) noexcept override {
    const std::scoped_lock lock(mutex_);
    follow(clock_of(stream), clock_of(other));
  }

  void synchronize(Stream stream) noexcept override {
    const std::scoped_lock lock(mutex_);
    follow(host_, clock_of(stream));
    for (Clock& clock : streams_) {
      follow(clock, host_);
    }
  }

  void* reserve_addresses(size_t size) override {
    const std::scoped_lock lock(mutex_);
    void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
      throw std::runtime_error("the fake GPU cannot reserve addresses");
    }
    reserved_.emplace(start, size);
    return start;
  }

  bool map(void* segment) override {
    const std::scoped_lock lock(mutex_);
    if (is_broken) {
      throw std::runtime_error("an illegal memory access was encountered");
    }
    if (mapped + segment_size > capacity_ ||
        mprotect(segment, segment_size, PROT_READ | PROT_WRITE) != 0) {
      return false;
    }
    mapped += segment_size;
    ++maps;
    return true;
  }

  void unmap(void* segment) noexcept override {
    const std::scoped_lock lock(mutex_);
    unmapped_too_early += is_done({static_cast<std::byte*>(segment), segment_size}, host_) ? 0 : 1;
    madvise(segment, segment_size, MADV_DONTNEED);
    mprotect(segment, segment_size, PROT_NONE);
    mapped -= segment_size;
  }

  void* allocate_pinned(size_t size) override {
    const std::scoped_lock lock(mutex_);
    ++pinned_blocks;
    return std::malloc(size);
  }

  void deallocate_pinned(void* block) noexcept override {
    const std::scoped_lock lock(mutex_);
    --pinned_blocks;
    std::free(block);
  }

 private:
  /// For each stream, how much of its work is sure to be done first.
  using Clock = std::map<Stream, int64_t>;

  struct Use {
    std::span<std::byte> block;
    Stream stream;
    int64_t time;
  };

  static Clock& clock_of(Stream stream) { return *static_cast<Clock*>(stream); }

  static void follow(Clock& clock, const Clock& other) {
    for (const auto& [stream, time] : other) {
      clock[stream] = std::max(clock[stream], time);
    }
  }

  bool is_done(std::span<std::byte> block, Clock& clock) const {
    return std::ranges::all_of(uses_, [&](const Use& use) {
      const bool overlaps = use.block.data() < block.data() + block.size() &&
                            block.data() < use.block.data() + use.block.size();
      return !overlaps || clock[use.stream] >= use.time;
    });
  }

  std::mutex mutex_;
  size_t capacity_;
  std::map<void*, size_t> reserved_;
  std::deque<Clock> streams_;
  Clock host_;
  std::vector<Use> uses_;
};

}  // namespace redraft::testing
