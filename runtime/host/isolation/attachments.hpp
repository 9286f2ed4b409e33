// The bytes, images and tensors of a message, in the memory that parent and child share.
//
// Each is described by {kind: "bytes" | "image" | "file" | "tensor", offset, size}, where a file is
// an undecoded image. An image also has shape: [height, width, channels], and a tensor has DLPack's
// code and bits and a row-major shape.
#pragma once

#include <dlpack/dlpack.h>

#include "base/value.hpp"
#include "host/isolation/shared_memory.hpp"

namespace redraft::child {

/// What comes before it in the shared memory is the channel's own.
constexpr size_t first_attachment = 64;

/// Row-major, in main memory. `size` is in bytes.
rd::Tensor create_tensor(DLDataType type, std::vector<int64_t> shape, size_t size);

/// Each gives the bytes at an offset, which need stay valid only until the next call.
using WriteAt = std::function<std::span<uint8_t>(size_t offset, size_t size)>;
using ReadAt = std::function<std::span<const uint8_t>(size_t offset, size_t size)>;

/// Returns their descriptions.
List write_attachments(const WriteAt& write_at, const List& attachments);
List write_attachments(SharedMemory& memory, const List& attachments);

/// Copies them out, so the sender can neither change nor unmap what was received. Throws
/// RD_OUT_OF_MEMORY when they pass the budget, and another status for a false description.
List read_attachments(const ReadAt& read_at, const List& descriptions);
List read_attachments(SharedMemory& memory, const List& descriptions);

/// Copies between tensors of one type and shape, whatever their strides.
void overwrite(const rd::Tensor& target, const rd::Tensor& source);

}  // namespace redraft::child
