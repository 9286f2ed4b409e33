#include "host/isolation/attachments.hpp"

#include <dlpack/dlpack.h>
#include <fmt/format.h>

#include "base/limit.hpp"
#include "memory/host_memory.hpp"

namespace redraft::child {

namespace {

using Shape = std::vector<int64_t>;

constexpr size_t max_rank = 32;

void require(bool holds, const char* what) {
  if (!holds) {
    throw rd::Error(RD_FATAL, what);
  }
}

int64_t product(const Shape& shape, int64_t first) {
  for (const int64_t length : shape) {
    require(length >= 0 && !__builtin_mul_overflow(first, length, &first), "a shape is impossible");
  }
  return first;
}

Shape shape_of(const DLTensor& tensor) {
  return {tensor.shape, tensor.shape + tensor.ndim};
}

/// Calls `visit(span)` on each unbroken run of the tensor's bytes, in row-major order.
template <class Visit>
void for_each_run(const DLTensor& tensor, Visit visit) {
  const DLDataType type = tensor.dtype;
  require(tensor.device.device_type == kDLCPU, "only a tensor in main memory can leave a process");
  require(type.lanes == 1 && type.bits % 8 == 0, "a tensor's elements must be whole bytes");
  const int64_t width = type.bits / 8;
  Shape outer = shape_of(tensor);
  if (product(outer, 1) == 0) {
    return;
  }
  int64_t run = 1;
  while (!outer.empty() && (tensor.strides == nullptr || outer.back() == 1 ||
                            tensor.strides[outer.size() - 1] == run)) {
    run *= outer.back();
    outer.pop_back();
  }
  uint8_t* const data = static_cast<uint8_t*>(tensor.data) + tensor.byte_offset;
  for (int64_t index = 0, count = product(outer, 1); index < count; ++index) {
    int64_t element = 0;
    for (int64_t axis = std::ssize(outer) - 1, rest = index; axis >= 0; rest /= outer[axis--]) {
      element += rest % outer[axis] * tensor.strides[axis];
    }
    visit(std::span(data + element * width, run * width));
  }
}

Bytes gather(const DLTensor& tensor) {
  Bytes bytes;
  for_each_run(
      tensor, [&](std::span<uint8_t> run) { bytes.insert(bytes.end(), run.begin(), run.end()); });
  return bytes;
}

Record write_one(const WriteAt& write_at, const Value& attachment, int64_t offset) {
  Record description{{"kind", rd::kind_name(attachment.kind())}, {"offset", offset}};
  const auto write = [&](std::span<const uint8_t> data) {
    std::ranges::copy(data, write_at(offset, data.size()).begin());
    description.set("size", data.size());
  };
  if (is_undecoded(attachment)) {
    description.set("kind", "file");
    write(source_of(attachment.image()));
  } else if (attachment.kind() == RD_IMAGE) {
    const Image& image = attachment.image();
    description.set("shape", List{image.height(), image.width(), image.channels()});
    write(image.pixels());
  } else if (attachment.kind() == RD_TENSOR) {
    const DLTensor& tensor = attachment.tensor().dlpack()->dl_tensor;
    description.set("shape", List(tensor.shape, tensor.shape + tensor.ndim));
    description.set("code", tensor.dtype.code);
    description.set("bits", tensor.dtype.bits);
    write(gather(tensor));
  } else {
    write(attachment.bytes());
  }
  return description;
}

Value read_one(const ReadAt& read_at, const Value& description) {
  const std::string& kind = description["kind"].text();
  const int64_t size = description["size"].integer();
  const auto contents = [&] { return read_at(description["offset"].integer(), size); };
  if (kind == "bytes" || kind == "file") {
    const std::span<const uint8_t> data = contents();
    Bytes bytes(data.begin(), data.end());
    return kind == "file" ? Value(open_image(bytes)) : Value(std::move(bytes));
  }
  Shape shape;
  std::ranges::transform(description["shape"].list(), std::back_inserter(shape), &Value::integer);
  if (kind == "image") {
    require(shape.size() == 3 && product(shape, 1) == size, "an image's shape and size disagree");
    require(size > 0 && (shape[2] == 3 || shape[2] == 4), "an image needs 3 or 4 channels");
    require(std::max(shape[0], shape[1]) <= INT32_MAX, "a shape is impossible");
    if (shape[0] * shape[1] > limits::pixels.value()) {
      throw rd::Error(RD_FATAL, "an image is " + limits::pixels.excess());
    }
    const auto side = [&](size_t axis) { return static_cast<int>(shape[axis]); };
    Image image = create_image(side(1), side(0), side(2));
    std::ranges::copy(contents(), image.writable_pixels().begin());
    return image;
  }
  require(kind == "tensor", "an attachment is of an unknown kind");
  const DLDataType type{
      static_cast<uint8_t>(description["code"].integer()),
      static_cast<uint8_t>(description["bits"].integer()),
      1};
  require(shape.size() <= max_rank, "a tensor has over 32 dimensions");
  require(type.bits > 0 && type.bits % 8 == 0, "a tensor's elements must be whole bytes");
  require(product(shape, type.bits / 8) == size, "a tensor's shape and size disagree");
  const rd::Tensor tensor = create_tensor(type, std::move(shape), size);
  std::ranges::copy(contents(), static_cast<uint8_t*>(tensor.dlpack()->dl_tensor.data));
  return tensor;
}

}  // namespace

rd::Tensor create_tensor(DLDataType type, Shape shape, size_t size) {
  struct Storage {
    Shape shape;
    Shape strides;
    std::unique_ptr<void, Deallocate> data;
    DLManagedTensorVersioned dlpack{.dl_tensor = {.device = {kDLCPU, 0}}};
  };
  const size_t rank = shape.size();
  auto storage = std::make_unique<Storage>(std::move(shape), Shape(rank, 1));
  for (size_t axis = rank; axis > 1; --axis) {
    storage->strides[axis - 2] = product({storage->shape[axis - 1]}, storage->strides[axis - 1]);
  }
  storage->data.reset(host_ledger().allocate(std::max<size_t>(size, 1), host_ledger().values()));
  if (!storage->data) {
    throw rd::Error(RD_OUT_OF_MEMORY, fmt::format("no memory for a tensor of {} bytes", size));
  }
  DLManagedTensorVersioned* dlpack = &storage->dlpack;
  dlpack->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  DLTensor& tensor = dlpack->dl_tensor;
  tensor.data = storage->data.get();
  tensor.ndim = static_cast<int32_t>(rank);
  tensor.dtype = type;
  tensor.shape = storage->shape.data();
  tensor.strides = storage->strides.data();
  return rd::Tensor({sizeof(rd_tensor), dlpack, rd::make_owner(std::move(storage))});
}

List write_attachments(SharedMemory& memory, const List& attachments) {
  return write_attachments(std::bind_front(&SharedMemory::to_write, &memory), attachments);
}

List read_attachments(SharedMemory& memory, const List& descriptions) {
  return read_attachments(std::bind_front(&SharedMemory::to_read, &memory), descriptions);
}

List write_attachments(const WriteAt& write_at, const List& attachments) {
  List descriptions;
  int64_t offset = first_attachment;
  for (const Value& attachment : attachments) {
    offset += descriptions.emplace_back(write_one(write_at, attachment, offset))["size"].integer();
  }
  return descriptions;
}

List read_attachments(const ReadAt& read_at, const List& descriptions) {
  size_t left = host_ledger().budget();
  for (const Value& description : descriptions) {
    const int64_t size = description["size"].integer();
    require(size >= 0, "an attachment's size is negative");
    if (std::cmp_greater(size, left)) {
      throw rd::Error(RD_OUT_OF_MEMORY, "one message holds more than the memory budget");
    }
    left -= size;
  }
  List attachments;
  for (const Value& description : descriptions) {
    attachments.push_back(read_one(read_at, description));
  }
  return attachments;
}

void overwrite(const rd::Tensor& target, const rd::Tensor& source) {
  const DLTensor& to = target.dlpack()->dl_tensor;
  const DLTensor& from = source.dlpack()->dl_tensor;
  require(
      shape_of(to) == shape_of(from) && to.dtype.bits == from.dtype.bits,
      "a tensor was given back with another shape");
  const Bytes bytes = gather(from);
  const uint8_t* next = bytes.data();
  for_each_run(to, [&](std::span<uint8_t> run) {
    std::memcpy(run.data(), next, run.size());
    next += run.size();
  });
}

}  // namespace redraft::child
