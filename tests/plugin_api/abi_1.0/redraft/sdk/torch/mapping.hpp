#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <redraft/sdk/host.hpp>

namespace rd::torch {

/// An open file whose parts can be seen as tensors without reading them first.
class MappableFile {
 public:
  /// `flags` are those of open(2). Throws RD_BAD_INPUT when that fails.
  MappableFile(const std::filesystem::path& path, int flags)
      : descriptor_(open(path.c_str(), flags | O_CLOEXEC, 0600)) {
    if (descriptor_ < 0) {
      throw bad_input("cannot open " + path.string() + ": " + std::strerror(errno));
    }
  }
  MappableFile(const MappableFile&) = delete;
  MappableFile& operator=(const MappableFile&) = delete;
  ~MappableFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  /// A tensor of bytes, which may outlive this. Writing to it leaves the file as it is. One that
  /// is to be kept is `charged`, and throws RD_OUT_OF_MEMORY when the budget cannot take it.
  at::Tensor map(size_t offset, size_t size, bool charged) const {
    void* charge = charged ? host().charge(RD_DEVICE_CPU, size) : nullptr;
    if (charged && charge == nullptr) {
      throw Error(RD_OUT_OF_MEMORY, "its weights do not fit in the memory budget");
    }
    const size_t lead = offset % sysconf(_SC_PAGESIZE);
    const size_t length = std::max<size_t>(lead + size, 1);
    const auto start = static_cast<off_t>(offset - lead);
    void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor_, start);
    if (pages == MAP_FAILED) {
      host().deallocate(RD_DEVICE_CPU, charge);
      throw Error(RD_FATAL, std::string("cannot map a file: ") + std::strerror(errno));
    }
    madvise(pages, length, MADV_WILLNEED);
    const auto release = [=](void* /*data*/) {
      munmap(pages, length);
      host().deallocate(RD_DEVICE_CPU, charge);
    };
    return at::from_blob(
        static_cast<char*>(pages) + lead, static_cast<int64_t>(size), release, at::kByte);
  }

 private:
  int descriptor_;
};

}  // namespace rd::torch
