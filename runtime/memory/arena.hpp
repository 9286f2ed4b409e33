// The GPU memory that one stream's blocks are cut from.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "memory/gpu.hpp"

namespace redraft {

/// A range of addresses, with segments of the GPU's memory mapped where blocks need them. A block
/// may span segments, so any freed neighbours merge, and a block that lives long keeps only the
/// segments that it touches from going back. One thread at a time.
class Arena {
 public:
  /// As LibTorch's own allocator aligns.
  static constexpr size_t alignment = 512;

  /// `gpu` must outlive it.
  explicit Arena(Gpu& gpu);

  /// Work on it may reuse a freed block at once.
  Stream stream() const { return stream_; }

  /// The bytes taken from the GPU.
  size_t mapped() const { return mapped_; }

  /// The start of the smallest free range that holds `size`, which may have no memory yet. Empty
  /// when there is none.
  std::span<std::byte> take(size_t size);
  void give_back(std::span<std::byte> block);

  /// The bytes that `map` would take from the GPU.
  size_t missing(std::span<std::byte> block) const;

  /// False when the GPU is full.
  bool map(std::span<std::byte> block);

  /// Gives the GPU back `bytes`, or as much of that as lies in segments that no block touches.
  void unmap_idle(size_t bytes);

  /// If the work since the last call needed the driver, maps its working space once more, up to
  /// `most` bytes. The same work then fits again with other sizes, and around what it left behind.
  void map_headroom(size_t most);

 private:
  struct Segment {
    bool is_mapped = false;
    size_t blocks = 0;
  };

  /// Since `map_headroom` was last called.
  struct Recent {
    bool has_mapped = false;
    size_t most_taken = 0;
    size_t end = 0;  ///< Of the highest block.
  };

  size_t offset_of(std::span<std::byte> block) const { return block.data() - start_; }
  auto segments_under(std::span<std::byte> block) const;
  bool map_segment(size_t index);
  void add_free(size_t offset, size_t size);
  void remove_free(size_t offset, size_t size);

  Gpu& gpu_;
  Stream stream_;
  std::vector<Segment> segments_;
  std::byte* start_;
  std::map<size_t, size_t> free_by_offset_;
  std::set<std::pair<size_t, size_t>> free_by_size_;
  size_t mapped_ = 0;
  size_t taken_ = 0;
  Recent recent_;
};

}  // namespace redraft
