// Joins LibTorch to the host: its memory, its thread count and its tensors.
#pragma once

#include <ATen/DLConvertor.h>
#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include <mutex>
#include <redraft/sdk/host.hpp>

namespace rd::torch {

namespace detail {

class HostAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    void* block = size == 0 ? nullptr : host().allocate(RD_DEVICE_CPU, size);
    if (block == nullptr && size != 0) {
      throw Error(
          RD_OUT_OF_MEMORY,
          "a tensor of " + std::to_string(size) + " bytes does not fit in the memory budget");
    }
    return {block, block, release, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }

 private:
  static void release(void* block) { host().deallocate(RD_DEVICE_CPU, block); }
};

}  // namespace detail

/// Call before using LibTorch in every function that the host calls, as each may come on a new
/// thread. From the first call on, the host's ledger holds every tensor of the process.
inline void enter(int threads) {
  static std::once_flag installed;
  std::call_once(installed, [] {
    // Never destroyed, as tensors may outlive static objects. A second plugin replaces it with its
    // own copy, which does the same.
    c10::SetCPUAllocator(new detail::HostAllocator, /*priority=*/1);
  });
  if (at::get_num_threads() != threads) {
    at::set_num_threads(threads);
  }
}

/// Shares the tensor's memory.
inline Tensor to_value(const at::Tensor& tensor) {
  const auto release = [](DLManagedTensorVersioned* dlpack) { dlpack->deleter(dlpack); };
  std::unique_ptr<DLManagedTensorVersioned, decltype(release)> owned(
      at::toDLPackVersioned(tensor.detach()));
  DLManagedTensorVersioned* dlpack = owned.get();
  return Tensor({sizeof(rd_tensor), dlpack, make_owner(std::move(owned))});
}

}  // namespace rd::torch
