#include "memory/arena.hpp"

#include <algorithm>
#include <ranges>

namespace redraft {

namespace {

size_t segments_for(size_t bytes) {
  return (bytes + Gpu::segment_size - 1) / Gpu::segment_size;
}

}  // namespace

Arena::Arena(Gpu& gpu)
    : gpu_(gpu),
      stream_(gpu.create_stream()),
      segments_(segments_for(4 * gpu.total_memory())),  // Gaps cost only addresses.
      start_(static_cast<std::byte*>(gpu.reserve_addresses(segments_.size() * Gpu::segment_size))) {
  add_free(0, segments_.size() * Gpu::segment_size);
}

auto Arena::segments_under(std::span<std::byte> block) const {
  const size_t offset = offset_of(block);
  return std::views::iota(offset / Gpu::segment_size, segments_for(offset + block.size()));
}

void Arena::add_free(size_t offset, size_t size) {
  if (size > 0) {
    free_by_offset_.emplace(offset, size);
    free_by_size_.emplace(size, offset);
  }
}

void Arena::remove_free(size_t offset, size_t size) {
  free_by_offset_.erase(offset);
  free_by_size_.erase({size, offset});
}

std::span<std::byte> Arena::take(size_t size) {
  const auto best = free_by_size_.lower_bound({size, 0});
  if (best == free_by_size_.end()) {
    return {};
  }
  const auto [room, offset] = *best;
  size = (size + alignment - 1) / alignment * alignment;  // `room` is a multiple too.
  remove_free(offset, room);
  add_free(offset + size, room - size);

  const std::span block(start_ + offset, size);
  for (const size_t index : segments_under(block)) {
    ++segments_[index].blocks;
  }
  taken_ += size;
  recent_.most_taken = std::max(recent_.most_taken, taken_);
  recent_.end = std::max(recent_.end, offset + size);
  return block;
}

void Arena::give_back(std::span<std::byte> block) {
  for (const size_t index : segments_under(block)) {
    --segments_[index].blocks;
  }
  taken_ -= block.size();

  size_t start = offset_of(block);
  size_t end = start + block.size();
  if (const auto next = free_by_offset_.find(end); next != free_by_offset_.end()) {
    end += next->second;
    remove_free(next->first, next->second);
  }
  if (const auto later = free_by_offset_.lower_bound(start); later != free_by_offset_.begin()) {
    if (const auto [offset, size] = *std::prev(later); offset + size == start) {
      start = offset;
      remove_free(offset, size);
    }
  }
  add_free(start, end - start);
}

size_t Arena::missing(std::span<std::byte> block) const {
  const auto is_missing = [this](size_t index) { return !segments_[index].is_mapped; };
  return std::ranges::count_if(segments_under(block), is_missing) * Gpu::segment_size;
}

bool Arena::map_segment(size_t index) {
  Segment& segment = segments_[index];
  if (!segment.is_mapped && gpu_.map(start_ + index * Gpu::segment_size)) {
    segment.is_mapped = recent_.has_mapped = true;
    mapped_ += Gpu::segment_size;
  }
  return segment.is_mapped;
}

bool Arena::map(std::span<std::byte> block) {
  return std::ranges::all_of(
      segments_under(block), [this](size_t index) { return map_segment(index); });
}

void Arena::unmap_idle(size_t bytes) {
  const size_t before = mapped_;
  for (size_t index = segments_.size(); index-- > 0 && before - mapped_ < bytes;) {
    Segment& segment = segments_[index];
    if (!segment.is_mapped || segment.blocks > 0) {
      continue;
    }
    if (mapped_ == before) {
      gpu_.synchronize(stream_);  // Work on freed blocks may still be queued.
    }
    gpu_.unmap(start_ + index * Gpu::segment_size);
    segment.is_mapped = false;
    mapped_ -= Gpu::segment_size;
    recent_ = {};  // Memory is wanted elsewhere, so this is no time for headroom.
  }
}

void Arena::map_headroom(size_t most) {
  if (recent_.has_mapped) {
    const size_t working_space = std::max(recent_.most_taken, taken_) - taken_;
    const size_t end = std::min(segments_for(recent_.end + working_space), segments_.size());
    const size_t before = mapped_;
    size_t index = segments_for(recent_.end);
    while (index < end && mapped_ - before + Gpu::segment_size <= most && map_segment(index)) {
      ++index;
    }
  }
  recent_ = {};
}

}  // namespace redraft
