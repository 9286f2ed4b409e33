// A GPU that keeps the rules of CUDA's stream-ordered pool, and computes nothing.
#pragma once

#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>

#include "memory/gpu.hpp"

namespace redraft::testing {

class FakeGpu final : public Gpu {
 public:
  explicit FakeGpu(size_t capacity) : capacity_(capacity) {}

  /// Queues work on the block.
  void use(void* block, Stream stream) {
    const std::scoped_lock lock(mutex_);
    live_.at(block).uses[stream] = ++clock_of(stream)[stream];
  }

  /// Blocks that were freed while work that uses them might still run.
  int freed_too_early = 0;
  int trims = 0;
  int pinned_blocks = 0;
  bool is_broken = false;

  /// What a trim cannot give back, as small blocks lie scattered over it.
  size_t fragments = 0;

  size_t free_memory() override { return capacity_ - reserved(); }
  size_t total_memory() override { return capacity_; }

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
    for (Clock& clock : streams_) {
      follow(clock, clock_of(stream));
    }
  }

  // A freed block serves only a later one of its size, on the stream that freed it.
  void* allocate(size_t size, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    if (is_broken) {
      throw std::runtime_error("an illegal memory access was encountered");
    }
    if (const auto cached = cached_.find({stream, size}); cached != cached_.end()) {
      cached_.erase(cached);
    } else if (reserved_ + size <= capacity_) {
      reserved_ += size;
    } else {
      return nullptr;
    }
    void* block = std::aligned_alloc(256, (size + 255) / 256 * 256);
    live_[block] = {size, {{stream, ++clock_of(stream)[stream]}}};
    return block;
  }

  void deallocate(void* block, Stream stream) noexcept override {
    const std::scoped_lock lock(mutex_);
    const Block freed = live_.at(block);
    for (const auto& [user, time] : freed.uses) {
      freed_too_early += clock_of(stream)[user] < time ? 1 : 0;
    }
    cached_.emplace(stream, freed.size);
    live_.erase(block);
    std::free(block);
  }

  size_t reserved() noexcept override {
    const std::scoped_lock lock(mutex_);
    return reserved_ + fragments;
  }

  void trim() noexcept override {
    const std::scoped_lock lock(mutex_);
    ++trims;
    for (const auto& [stream, size] : cached_) {
      reserved_ -= size;
    }
    cached_.clear();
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

  struct Block {
    size_t size;
    Clock uses;
  };

  static Clock& clock_of(Stream stream) { return *static_cast<Clock*>(stream); }

  static void follow(Clock& clock, const Clock& other) {
    for (const auto& [stream, time] : other) {
      clock[stream] = std::max(clock[stream], time);
    }
  }

  std::mutex mutex_;
  size_t capacity_;
  size_t reserved_ = 0;
  std::deque<Clock> streams_;
  std::map<void*, Block> live_;
  std::multiset<std::pair<Stream, size_t>> cached_;
};

}  // namespace redraft::testing
