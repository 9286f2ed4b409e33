// The part of bridge.hpp that needs a CUDA build of LibTorch. Include that, not this.
#pragma once

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <c10/cuda/CUDAFunctions.h>
#include <redraft/streams.h>
#include <torch/csrc/cuda/CUDAPluggableAllocator.h>

#include <redraft/sdk/host.hpp>
#include <set>

// Its own header needs those of cuBLAS, cuSPARSE and cuSOLVER.
namespace at::cuda {
TORCH_CUDA_CPP_API void* getCUDABlasLtWorkspace();
}

namespace rd::torch::cuda {

inline const rd_streams& streams() {
  static const auto* const table = static_cast<const rd_streams*>(host().get_table(RD_STREAMS_ID));
  return *table;
}

inline thread_local bool allocating_for_cublas = false;

inline void* allocate(size_t size, int index, cudaStream_t stream) {
  void* block = nullptr;
  if (allocating_for_cublas) {
    C10_CUDA_CHECK(cudaMalloc(&block, size));
  } else if (size != 0) {
    block = streams().allocate(RD_DEVICE_CUDA + index, size, stream);
    if (block == nullptr) {  // LibTorch does not check.
      throw Error(
          RD_OUT_OF_MEMORY,
          c10::str("a tensor of ", size, " bytes does not fit in the budget of cuda:", index));
    }
  }
  return block;
}

inline void deallocate(void* block, size_t /*size*/, int index, cudaStream_t /*stream*/) {
  host().deallocate(RD_DEVICE_CUDA + index, block);
}

namespace pluggable = ::torch::cuda::CUDAPluggableAllocator;

class HostAllocator final : public pluggable::CUDAPluggableAllocator {
 public:
  HostAllocator() : CUDAPluggableAllocator(cuda::allocate, cuda::deallocate) {}

  /// Virtual, so that every plugin reaches the flag of the one whose allocator is installed.
  void enable(bool through_ledger) override { allocating_for_cublas = !through_ledger; }

  using CUDAAllocator::recordStream;

  void recordStream(const c10::DataPtr& data, c10::cuda::CUDAStream stream) override {
    streams().record(RD_DEVICE_CUDA + data.device().index(), data.get(), stream.stream());
  }
};

/// Touches no GPU, and must come before anything that does.
inline void install_allocator() {
  if (pluggable::getCurrentAllocator()) {
    return;  // Another plugin's does the same.
  }
  // Never destroyed, as tensors may outlive static objects.
  auto* allocator = new HostAllocator;
  pluggable::changeCurrentAllocator({allocator, [](HostAllocator*) {}});
  c10::SetAllocator(c10::kCUDA, allocator, /*priority=*/1);
}

/// cuBLAS takes up to 32 MiB at a thread's first product on a stream, and keeps it for good. That
/// is no model's and cannot be parked, so it is taken here, from the headroom outside the budget.
inline void prepare_cublas(const c10::cuda::CUDAStream& stream) {
  thread_local std::set<cudaStream_t> prepared;
  if (prepared.contains(stream.stream())) {
    return;
  }
  const at::Tensor factor = at::empty({2, 2}, stream.device());
  at::Tensor product = at::empty({2, 2}, stream.device());
  using c10::cuda::CUDACachingAllocator::CUDAAllocator;
  const auto resume = [](CUDAAllocator* allocator) { allocator->enable(true); };
  const std::unique_ptr<CUDAAllocator, decltype(resume)> paused(
      c10::cuda::CUDACachingAllocator::get());
  paused->enable(false);
  at::mm_out(product, factor, factor);
  at::cuda::getCUDABlasLtWorkspace();
  prepared.insert(stream.stream());
}

/// Puts the thread's work on the stream that the host has for it.
inline void use_host_stream(c10::DeviceIndex index) {
  auto* theirs = static_cast<cudaStream_t>(streams().current(RD_DEVICE_CUDA + index));
  if (theirs == nullptr) {
    throw Error(RD_FATAL, c10::str("the host cannot open cuda:", int{index}));
  }
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::set_device(index, /*force=*/true);
  const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromExternal(theirs, index);
  c10::cuda::setCurrentCUDAStream(stream);
  prepare_cublas(stream);
}

}  // namespace rd::torch::cuda
