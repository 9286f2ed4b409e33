// The CUDA module. It calls the driver and no CUDA runtime, so it works beside any that a plugin
// brings: they share each GPU's primary context, and with it streams and addresses.
#include <cuda.h>

#include <stdexcept>
#include <string>

#include "memory/gpu.hpp"

namespace redraft {

namespace {

void require(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) {
    return;
  }
  const char* reason = "an unknown error";
  if (const char* known = nullptr; cuGetErrorString(result, &known) == CUDA_SUCCESS) {
    reason = known;
  }
  throw std::runtime_error(std::string("CUDA cannot ") + action + ": " + reason);
}

/// False when there was no room.
bool allocated(CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return false;
  }
  require(result, "allocate memory");
  return true;
}

/// Makes a context the thread's while it lives, and leaves the plugin's choice of GPU as it was.
class Current {
 public:
  explicit Current(CUcontext context) : pushed_(cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

  ~Current() {
    if (pushed_) {
      CUcontext popped = nullptr;
      cuCtxPopCurrent(&popped);
    }
  }

 private:
  bool pushed_;
};

/// Its context, addresses and streams last as long as the process.
class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int index) {
    CUdevice device = 0;
    require(cuDeviceGet(&device, index), "find the GPU");
    require(cuDevicePrimaryCtxRetain(&context_, device), "open the GPU");
    location_.type = CU_MEM_LOCATION_TYPE_DEVICE;
    location_.id = index;
  }

  size_t free_memory() override {
    const Current current(context_);
    size_t free = 0;
    size_t total = 0;
    require(cuMemGetInfo(&free, &total), "tell how much memory is free");
    return free;
  }

  size_t total_memory() override {
    const Current current(context_);
    size_t free = 0;
    size_t total = 0;
    require(cuMemGetInfo(&free, &total), "tell how much memory it has");
    return total;
  }

  Stream create_stream() override {
    const Current current(context_);
    CUstream stream = nullptr;
    require(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream");
    return stream;
  }

  void wait(Stream stream, Stream other) noexcept override {
    const Current current(context_);
    CUevent event = nullptr;
    const bool queued = cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS &&
                        cuEventRecord(event, static_cast<CUstream>(other)) == CUDA_SUCCESS &&
                        cuStreamWaitEvent(static_cast<CUstream>(stream), event, 0) == CUDA_SUCCESS;
    if (!queued) {
      cuCtxSynchronize();
    }
    if (event != nullptr) {
      cuEventDestroy(event);  // The driver keeps it until it has happened.
    }
  }

  void synchronize(Stream stream) noexcept override {
    const Current current(context_);
    cuStreamSynchronize(static_cast<CUstream>(stream));
  }

  void* reserve_addresses(size_t size) override {
    const Current current(context_);
    CUdeviceptr start = 0;
    require(cuMemAddressReserve(&start, size, 0, 0, 0), "reserve addresses");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
    return reinterpret_cast<void*>(start);
  }

  bool map(void* segment) override {
    const Current current(context_);
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;  // Here it means "never migrated".
    properties.location = location_;
    CUmemGenericAllocationHandle memory = 0;
    if (!allocated(cuMemCreate(&memory, segment_size, &properties, 0))) {
      return false;
    }
    const auto address = reinterpret_cast<CUdeviceptr>(segment);
    CUresult result = cuMemMap(address, segment_size, 0, memory, 0);
    cuMemRelease(memory);  // It now lasts as long as its mapping.
    if (result == CUDA_SUCCESS) {
      const CUmemAccessDesc access{location_, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
      result = cuMemSetAccess(address, segment_size, &access, 1);
      if (result != CUDA_SUCCESS) {
        cuMemUnmap(address, segment_size);
      }
    }
    return allocated(result);
  }

  void unmap(void* segment) noexcept override {
    const Current current(context_);
    cuMemUnmap(reinterpret_cast<CUdeviceptr>(segment), segment_size);
  }

  void* allocate_pinned(size_t size) override {
    const Current current(context_);
    void* block = nullptr;
    return allocated(cuMemHostAlloc(&block, size, CU_MEMHOSTALLOC_PORTABLE)) ? block : nullptr;
  }

  void deallocate_pinned(void* block) noexcept override {
    const Current current(context_);
    cuMemFreeHost(block);
  }

 private:
  CUcontext context_ = nullptr;
  CUmemLocation location_{};
};

int count_gpus() {
  require(cuInit(0), "start");
  int count = 0;
  require(cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

std::unique_ptr<Gpu> open_gpu(int index) {
  return std::make_unique<CudaGpu>(index);
}

}  // namespace

}  // namespace redraft

const redraft::GpuDriver redraft_gpu_driver{redraft::count_gpus, redraft::open_gpu};
