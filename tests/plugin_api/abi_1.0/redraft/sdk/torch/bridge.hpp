// Joins LibTorch to the host: its memory, its devices, its thread count and its tensors.
#pragma once

#include <ATen/Context.h>
#include <ATen/DLConvertor.h>
#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <c10/core/CPUAllocator.h>

#include <cstdlib>
#include <mutex>
#include <redraft/sdk/host.hpp>

#ifdef RD_TORCH_CUDA
#include <redraft/sdk/torch/cuda.hpp>
#endif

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

/// Unless the user has asked for LibTorch's own allocators, whose tensors no budget sees.
inline bool uses_ledger() {
  static const char* const choice = std::getenv("REDRAFT_TORCH_ALLOCATOR");
  if (choice == nullptr || *choice == '\0' || choice == std::string_view("ledger")) {
    return true;
  }
  if (choice != std::string_view("native")) {
    throw bad_input(c10::str("REDRAFT_TORCH_ALLOCATOR is '", choice, "', not ledger or native"));
  }
  return false;
}

inline void install_allocators() {
  // Never destroyed, as tensors may outlive static objects. A second plugin replaces it with its
  // own copy, which does the same.
  c10::SetCPUAllocator(new HostAllocator, /*priority=*/1);
#ifdef RD_TORCH_CUDA
  cuda::install_allocator();
#endif
}

/// For the whole process: equal runs must give equal results on a GPU too.
inline void choose_gpu_kernels() {
  at::Context& context = at::globalContext();
  context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
  context.setSDPUseCuDNN(false);  // It makes a plan for each new shape, and every batch has one.
}

inline void enter_gpu([[maybe_unused]] c10::DeviceIndex index) {
  if (!at::hasCUDA()) {
    throw bad_input(R"(this build of LibTorch cannot use a GPU; set device = "cpu")");
  }
  static std::once_flag chosen;
  std::call_once(chosen, choose_gpu_kernels);
  // The backward pass then stays on this thread, which has the model's account and stream.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
#ifdef RD_TORCH_CUDA
  if (uses_ledger()) {
    cuda::use_host_stream(index);
  }
#endif
}

}  // namespace detail

/// LibTorch's name for a device of host.h. Pinned memory is the CPU's.
inline at::Device device(int32_t number) {
  if (number < RD_DEVICE_CUDA) {
    return at::kCPU;
  }
  return {at::kCUDA, static_cast<c10::DeviceIndex>(number - RD_DEVICE_CUDA)};
}

/// Call before using LibTorch in every function that the host calls, as each may come on a new
/// thread and with another stream. `model_device` is rd_setup::device. From the first call on, the
/// host's ledgers hold every tensor of the process.
inline void enter(int threads, int32_t model_device = RD_DEVICE_CPU) {
  if (detail::uses_ledger()) {
    static std::once_flag installed;
    std::call_once(installed, detail::install_allocators);
  }
  if (at::get_num_threads() != threads) {
    at::set_num_threads(threads);
  }
  if (model_device >= RD_DEVICE_CUDA) {
    detail::enter_gpu(device(model_device).index());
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

/// Shares the value's memory, which must not be written to.
inline at::Tensor from_value(const Tensor& value) {
  return at::fromDLPackVersioned(value.dlpack(), [kept_alive = value](void* /*data*/) {});
}

}  // namespace rd::torch
