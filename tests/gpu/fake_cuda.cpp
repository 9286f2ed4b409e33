// Stands in for the CUDA module, and gives a CPU build of LibTorch two CUDA devices. They compute
// with the CPU's kernels, take their memory from the host's ledgers, and are as strict as real
// ones: an operator refuses tensors of two devices, and reading their memory directly crashes.
#include "gpu/fake_cuda.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/_fused_rms_norm_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/_unique.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <cstdio>
#include <redraft/cxx/error.hpp>

#include "gpu/fake_gpu.hpp"
#include "host/host_table.hpp"

using redraft::testing::Event;
using redraft::testing::trace;
using redraft::testing::unmask;

namespace {

constexpr int gpu_count = 2;
constexpr size_t gpu_capacity = size_t{16} << 30;
thread_local c10::DeviceIndex current_gpu = 0;

/// From a block's address to the one that its tensor shows, which no process can have, and back.
void* disguise(void* address) {
  const uintptr_t flipped = reinterpret_cast<uintptr_t>(address) ^ (uintptr_t{1} << 62);
  return address == nullptr ? nullptr : std::bit_cast<void*>(flipped);
}

struct GpuAllocator final : c10::Allocator {
  struct Block {
    ~Block() { redraft::host_table().deallocate(device, address); }

    int32_t device;
    void* address;
  };

  c10::DataPtr allocate(size_t size) override {
    const int32_t device = RD_DEVICE_CUDA + current_gpu;
    void* address = size == 0 ? nullptr : redraft::host_table().allocate(device, size);
    if (address == nullptr && size != 0) {
      throw rd::Error(RD_OUT_OF_MEMORY, "a tensor does not fit in the fake GPU's budget");
    }
    const auto release = [](void* block) { delete static_cast<Block*>(block); };
    return {disguise(address), new Block{device, address}, release, {c10::kCUDA, current_gpu}};
  }

  void copy_data(void* /*to*/, const void* /*from*/, size_t /*size*/) const override {
    TORCH_CHECK(false, "the fake GPU cannot clone a storage");
  }
} gpu_allocator;

struct Guard final : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  c10::Device getDevice() const override { return {c10::kCUDA, current_gpu}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device it) const noexcept override { current_gpu = it.index(); }
  c10::DeviceIndex deviceCount() const noexcept override { return gpu_count; }

  c10::Device exchangeDevice(c10::Device device) const override {
    return {c10::kCUDA, std::exchange(current_gpu, device.index())};
  }

  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }

  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
};

/// LibTorch looks it up by this name.
struct CUDAHooks final : at::CUDAHooksInterface {
  explicit CUDAHooks(at::CUDAHooksArgs /*arguments*/) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

/// `value`, with `change` applied to each tensor in it.
template <class Change>
c10::IValue with_tensors(const c10::IValue& value, const Change& change) {
  if (value.isTensor()) {
    return value.toTensor().defined() ? c10::IValue(change(value.toTensor())) : value;
  }
  if (!value.isList()) {
    return value;
  }
  const c10::impl::GenericList list = value.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) {
    list.set(i, with_tensors(list.get(i), change));
  }
  return list;
}

/// One call of an operator, moved to the CPU and back.
class Detour {
 public:
  explicit Detour(const std::string& name) : name_(name) {}

  at::Tensor to_cpu(const at::Tensor& tensor) {
    const bool copies = name_ == "aten::copy_";
    if (!tensor.is_cuda()) {
      const bool is_number = tensor.unsafeGetTensorImpl()->is_wrapped_number();
      TORCH_CHECK(copies || is_number, name_, " got both CPU and CUDA tensors");
      return pairs_.emplace_back(tensor, tensor).second;
    }
    TORCH_CHECK(copies || !gpu_ || gpu_ == tensor.device(), name_, " got tensors of two GPUs");
    gpu_ = tensor.device();
    for (const auto& [original, plain] : pairs_) {
      if (original.is_same(tensor)) {
        return plain;
      }
    }
    return pairs_.emplace_back(tensor, unmask(tensor)).second;
  }

  at::Tensor to_gpu(const at::Tensor& result) const {
    const c10::DeviceGuard guard(*gpu_);
    for (const auto& [original, plain] : pairs_) {
      if (plain.is_same(result)) {
        if (original.is_cuda() && original.sizes() != plain.sizes()) {  // An `out` that was empty.
          unmask(original.resize_(plain.sizes())).copy_(plain);
        }
        return original;
      }
    }
    at::Tensor moved =
        at::empty_strided(result.sizes(), result.strides(), result.options().device(*gpu_));
    unmask(moved).copy_(result);
    return moved;
  }

 private:
  const std::string& name_;
  std::optional<c10::Device> gpu_;
  std::vector<std::pair<at::Tensor, at::Tensor>> pairs_;
};

bool touches_no_element(const c10::FunctionSchema& schema) {
  const c10::AliasInfo* alias =
      schema.returns().empty() ? nullptr : schema.returns().front().alias_info();
  const bool is_view = alias != nullptr && !alias->isWrite();
  return is_view || schema.name() == "aten::resize_" || schema.name() == "aten::set_";
}

/// As bridge.hpp asks for deterministic kernels, a real GPU throws where it has none.
void require_determinism(const std::string& name) {
  static const std::set<std::string> have_none{
      "aten::_adaptive_avg_pool2d_backward",
      "aten::grid_sampler_2d_backward",
      "aten::histc",
      "aten::nll_loss2d_forward",
      "aten::put_",
      "aten::upsample_bicubic2d_backward",
      "aten::upsample_bilinear2d_backward"};
  if (have_none.contains(name)) {
    at::globalContext().alertNotDeterministic(name);
  }
}

bool has_mask(const c10::IValue& indices) {
  return std::ranges::any_of(indices.toListRef(), [](const c10::IValue& index) {
    return index.isTensor() && index.toTensor().defined() && index.toTensor().dtype() == at::kBool;
  });
}

/// Whether the host needs a result of the operator before it can go on.
bool reads_back(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments) {
  const std::string& name = op.schema().name();
  if (name == "aten::index" || name == "aten::_index_put_impl_") {
    return has_mask(arguments[1]);
  }
  if (name == "aten::repeat_interleave") {
    return arguments.back().isNone();  // The output's size.
  }
  if (name == "aten::masked_fill_" || name == "aten::index_fill_") {
    return arguments.back().isTensor();
  }
  return op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output);
}

Event describe(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments) {
  Event event{.name = op.schema().name(), .synchronizes = reads_back(op, arguments)};
  event.bytes_to_host = event.synchronizes ? sizeof(int64_t) : 0;
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor() && argument.toTensor().defined()) {
      event.shapes.push_back(argument.toTensor().sizes());
    }
  }
  if (event.name == "aten::copy_") {
    const at::Tensor& to = arguments[0].toTensor();
    const bool is_blocking = !arguments[2].toBool();
    // What reaches the host is of no use until it has arrived, however it was sent.
    event.synchronizes =
        to.numel() > 0 && (to.is_cpu() || (arguments[1].toTensor().is_cpu() && is_blocking));
    event.bytes_to_host = to.is_cpu() ? to.nbytes() : 0;
  }
  return event;
}

void compute_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const c10::DispatchKeySet cpu(c10::DispatchKey::CPU);
  const auto last = [stack](size_t count) { return std::span(*stack).last(count); };
  if (touches_no_element(schema)) {
    const c10::DeviceGuard guard(last(schema.arguments().size()).front().toTensor().device());
    op.redispatchBoxed(cpu, stack);
    return;
  }
  require_determinism(schema.name());
  trace(describe(op, last(schema.arguments().size())));
  Detour detour(schema.name());
  for (c10::IValue& argument : last(schema.arguments().size())) {
    TORCH_CHECK(!argument.isGenerator(), schema.name(), " got a CPU generator for a CUDA tensor");
    argument = with_tensors(argument, std::bind_front(&Detour::to_cpu, &detour));
  }
  op.redispatchBoxed(cpu, stack);
  for (c10::IValue& result : last(schema.returns().size())) {
    result = with_tensors(result, std::bind_front(&Detour::to_gpu, &detour));
  }
}

constexpr c10::DispatchKeySet cuda_keys(c10::DispatchKey::CUDA);

at::Tensor empty(
    at::IntArrayRef sizes,
    std::optional<at::ScalarType> type,
    std::optional<at::Layout> /*layout*/,
    std::optional<at::Device> device,
    std::optional<bool> /*pinned*/,
    std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(
      sizes, &gpu_allocator, cuda_keys, c10::dtype_or_default(type), format);
}

at::Tensor empty_strided(
    at::IntArrayRef sizes,
    at::IntArrayRef strides,
    std::optional<at::ScalarType> type,
    std::optional<at::Layout> /*layout*/,
    std::optional<at::Device> device,
    std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(
      sizes, strides, &gpu_allocator, cuda_keys, c10::dtype_or_default(type));
}

std::tuple<at::Tensor, at::Tensor> fused_rms_norm(
    const at::Tensor& input,
    at::IntArrayRef shape,
    const std::optional<at::Tensor>& weight,
    std::optional<double> epsilon) {
  TORCH_CHECK(
      !weight || !weight->defined() || weight->dtype() == input.dtype(),
      "aten::_fused_rms_norm needs a weight of its input's type");
  return at::compositeimplicitautograd::_fused_rms_norm(input, shape, weight, epsilon);
}

/// On the named slices alone. In bf16 the CPU's kernel copies all of `to`, which is a whole cache.
at::Tensor& scatter_reduce(
    at::Tensor& to,
    int64_t dim,
    const at::Tensor& index,
    const at::Tensor& from,
    std::string_view reduce,
    bool include_self) {
  const std::string name = "aten::scatter_reduce_";
  trace({.name = name, .shapes = {to.sizes(), index.sizes(), from.sizes()}});
  Detour detour(name);
  at::Tensor whole = detour.to_cpu(to);
  const auto [slices, places] =
      at::_unique(detour.to_cpu(index), /*sorted=*/false, /*return_inverse=*/true);
  at::Tensor part = whole.index_select(dim, slices);
  part.scatter_reduce_(dim, places, detour.to_cpu(from), reduce, include_self);
  whole.index_copy_(dim, slices, part);
  return to;
}

/// Adds the driver's calls to the trace.
struct TracedGpu final : redraft::testing::FakeGpu {
  using FakeGpu::FakeGpu;

  bool map(void* segment) override {
    trace({.name = "driver::allocate"});
    return FakeGpu::map(segment);
  }

  void* allocate_pinned(size_t size) override {
    trace({.name = "driver::allocate"});
    return FakeGpu::allocate_pinned(size);
  }

  void synchronize(redraft::Stream stream) noexcept override {
    trace({.name = "driver::synchronize", .synchronizes = true});
    FakeGpu::synchronize(stream);
  }
};

std::unique_ptr<redraft::Gpu> open_fake(int /*index*/) {
  return std::make_unique<TracedGpu>(gpu_capacity);
}

}  // namespace

at::Tensor redraft::testing::unmask(const at::Tensor& tensor) {
  const c10::Storage storage(
      c10::Storage::use_byte_size_t(),
      tensor.storage().nbytes(),
      {disguise(tensor.storage().mutable_data()), c10::kCPU},
      c10::GetCPUAllocator(),
      /*resizable=*/true);
  auto plain = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  plain.unsafeGetTensorImpl()->set_sizes_and_strides(
      tensor.sizes(), tensor.strides(), tensor.storage_offset());
  return plain;
}

void redraft::testing::trace(const Event& event) {
  static const char* const path = std::getenv("REDRAFT_FAKE_GPU_TRACE");
  if (path == nullptr) {
    return;
  }
  static std::FILE* const file = std::fopen(path, "w");
  TORCH_CHECK(file != nullptr, "cannot write the fake GPU's trace to ", path);
  std::ostringstream line;
  line << std::boolalpha << R"({"name": ")" << event.name << R"(", "shapes": [)"
       << c10::Join(", ", event.shapes) << R"(], "synchronizes": )" << event.synchronizes
       << R"(, "bytes_to_host": )" << event.bytes_to_host << R"(, "pairs": )" << event.pairs
       << R"(, "reads_cache": )" << event.reads_cache << "}\n";
  std::fputs(line.str().c_str(), file);
  std::fflush(file);
}

namespace at {
REGISTER_CUDA_HOOKS(CUDAHooks)
C10_REGISTER_GUARD_IMPL(CUDA, Guard)
}  // namespace at

TORCH_LIBRARY_IMPL(_, CUDA, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<compute_on_cpu>());
}

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("scatter_reduce_.two", scatter_reduce);
  library.impl("copy_", torch::CppFunction::makeFromBoxedFunction<compute_on_cpu>());
}

TORCH_LIBRARY_IMPL(aten, AutogradCUDA, library) {
  library.impl("_fused_rms_norm", fused_rms_norm);
}

const redraft::GpuDriver redraft_gpu_driver{[] { return gpu_count; }, open_fake};
