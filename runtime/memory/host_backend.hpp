#pragma once

#include "memory/gpu.hpp"

namespace redraft {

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

/// Sets malloc up for tensors. Call it once, before threads start.
void tune_malloc();

/// Lets malloc keep freed memory, up to an eighth of `budget`, for the next micro-batch's tensors.
void keep_freed_blocks(size_t budget);

}  // namespace redraft
