// Main memory: how much is free, its allocator, and its ledger.
#pragma once

#include <filesystem>

#include "memory/gpu.hpp"
#include "memory/host_image.hpp"
#include "memory/ledger.hpp"

namespace redraft {

/// The main memory that this process could still take without swapping: the least of what the
/// machine has available, and of what each of its control groups has left. `root` holds /proc and
/// /sys.
size_t free_host_memory(const std::filesystem::path& root = "/");

/// The machine's main memory, or the least of its control groups' limits.
size_t total_host_memory(const std::filesystem::path& root = "/");

/// Main memory, from malloc or pinned by a GPU's driver.
class HostBackend final : public Backend {
 public:
  explicit HostBackend(Gpu* pinner = nullptr) : pinner_(pinner) {}

  void* allocate(size_t size, Charge charge, Stream stream) override;
  Charge deallocate(void* block, Stream stream) override;
  void trim() override;

 private:
  Gpu* pinner_;
};

/// Lets malloc keep freed memory, up to an eighth of `budget`, for the next micro-batch's tensors.
void keep_freed_blocks(size_t budget);

/// One for the process, as LibTorch's allocator is. Its budget starts as the free memory.
Ledger& host_ledger();

/// The deleter of a block from the host's ledger.
struct Deallocate {
  void operator()(void* block) const { host_ledger().deallocate(block); }
};

}  // namespace redraft
