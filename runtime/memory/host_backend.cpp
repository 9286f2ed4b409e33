#include "memory/host_backend.hpp"

#include <malloc.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

namespace redraft {

namespace {

/// Sits just before each block, so that freeing needs no look-up and no lock.
struct Header {
  void* allocation;
  Charge charge;
};

}  // namespace

void* HostBackend::allocate(size_t size, Charge charge, Stream /*stream*/) {
  // malloc reuses freed blocks far better than aligned_alloc does, so the aligning is done here.
  size_t space = size + alignment;
  const size_t whole = sizeof(Header) + space;
  void* allocation = pinner_ != nullptr ? pinner_->allocate_pinned(whole) : std::malloc(whole);
  if (allocation == nullptr) {
    return nullptr;
  }
  void* block = static_cast<Header*>(allocation) + 1;
  std::align(alignment, size, block, space);
  *(static_cast<Header*>(block) - 1) = {allocation, charge};
  return block;
}

Charge HostBackend::deallocate(void* block, Stream /*stream*/) {
  const Header header = *(static_cast<Header*>(block) - 1);
  if (pinner_ != nullptr) {
    pinner_->deallocate_pinned(header.allocation);
  } else {
    std::free(header.allocation);
  }
  return header.charge;
}

void HostBackend::trim() {
  malloc_trim(0);
}

void keep_freed_blocks(size_t budget) {
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(std::clamp<size_t>(budget / 8, 256 << 20, INT_MAX)));
}

void tune_malloc() {
  // By default glibc returns each large tensor to the kernel, and faults the next one in afresh.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  keep_freed_blocks(0);
  // With an arena for each thread, what one frees is lost to the others, and malloc_trim leaves up
  // to 64 MiB in each.
  mallopt(M_ARENA_MAX, 1);
}

}  // namespace redraft
