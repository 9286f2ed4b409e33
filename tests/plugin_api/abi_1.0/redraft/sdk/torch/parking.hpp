// Takes the memory from under a model's tensors, and puts it back. The tensors stay the same
// objects, so the layers, views and optimiser that hold them need not know.
#pragma once

#include <redraft/sdk/torch/safetensors.hpp>
#include <set>

namespace rd::torch {

namespace detail {

inline at::Tensor bytes_under(const at::Tensor& tensor) {
  return at::empty({0}, at::device(tensor.device()).dtype(at::kByte)).set_(tensor.storage());
}

/// Has no name, so that a killed process leaves nothing behind.
class SpillFile {
 public:
  explicit SpillFile(const std::filesystem::path& folder)
      : folder_(folder), file_(folder / "tensors", O_RDWR | O_CREAT | O_TRUNC) {
    std::filesystem::remove(folder / "tensors");
  }

  /// Returns where the bytes are: on a page's boundary, as a kernel's rounding can depend on the
  /// alignment.
  size_t append(const at::Tensor& bytes) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t offset = end_;
    const at::Tensor here = bytes.cpu();
    const auto* data = static_cast<const char*>(here.const_data_ptr());
    for (size_t done = 0; done < here.nbytes();) {
      const auto at = static_cast<off_t>(offset + done);
      const ssize_t written = pwrite(file_.descriptor(), data + done, here.nbytes() - done, at);
      if (written < 0) {
        throw Error(
            RD_FATAL,
            c10::str(
                "cannot write to ",
                folder_.string(),
                ": ",
                std::strerror(errno),
                "; REDRAFT_HOME moves that folder"));
      }
      done += written;
    }
    end_ = (offset + here.nbytes() + page - 1) / page * page;
    return offset;
  }

  const MappableFile& file() const { return file_; }

 private:
  std::filesystem::path folder_;
  MappableFile file_;
  size_t end_ = 0;
};

/// One tensor's bytes, off its device: in pinned memory, or else in a file.
struct Copy {
  at::Tensor original;
  at::Tensor pinned;
  std::shared_ptr<const SpillFile> spill;
  size_t offset = 0;

  /// On the CPU the mapping itself serves.
  at::Tensor fetch() const {
    const size_t size = original.storage().nbytes();
    const at::Tensor bytes =
        pinned.defined() ? pinned : spill->file().map(offset, size, original.is_cpu());
    return bytes.to(original.device());
  }
};

/// Undefined when there is no room.
inline at::Tensor pinned_bytes(int64_t size) {
  void* block = host().allocate(RD_DEVICE_PINNED, size);
  if (block == nullptr) {
    return {};
  }
  const auto release = [](void* data) { host().deallocate(RD_DEVICE_PINNED, data); };
  return at::from_blob(block, size, release, at::kByte);
}

}  // namespace detail

/// See rd_memory. Each of its functions changes nothing when it throws.
class Parking {
 public:
  /// `read_frozen` gives the frozen tensors again, by the same names and each with memory of its
  /// own. Without it they are written to a file, once, and mapped from there.
  explicit Parking(std::function<Tensors()> read_frozen = {})
      : read_frozen_(std::move(read_frozen)) {}

  /// `frozen` is empty, or holds the same values as at every other call. A tensor may be given more
  /// than once.
  void park(
      const Tensors& frozen,
      const std::vector<at::Tensor>& changing,
      const std::filesystem::path& folder) {
    std::vector<at::Tensor> lasting;
    for (const auto& [name, tensor] : frozen) {
      lasting.push_back(tensor);
    }
    if (frozen.empty()) {
      frozen_copies_.clear();
    } else if (!read_frozen_ && frozen_copies_.empty()) {
      frozen_copies_ = copy_all(lasting, {}, /*may_pin=*/false, folder);
    }
    copies_ = copy_all(changing, lasting, /*may_pin=*/true, folder);
    frozen_ = frozen;
    for (const at::Tensor& tensor : lasting) {
      take_memory(tensor);
    }
    for (const detail::Copy& copy : copies_) {
      take_memory(copy.original);
    }
  }

  void restore() {
    std::vector<std::pair<at::Tensor, at::Tensor>> refills;
    if (read_frozen_ && !frozen_.empty()) {
      const Tensors read = read_frozen_();
      require_same_layout(read, frozen_);
      for (const auto& [name, tensor] : frozen_) {
        refills.emplace_back(tensor, read.at(name));
      }
    }
    for (const auto* copies : {&frozen_copies_, &copies_}) {
      for (const detail::Copy& copy : *copies) {
        refills.emplace_back(copy.original, copy.fetch());
      }
    }
    for (const auto& [emptied, filled] : refills) {
      TORCH_INTERNAL_ASSERT(emptied.storage().nbytes() == filled.storage().nbytes());
      emptied.storage().set_data_ptr_noswap(take_memory(filled));
    }
    frozen_.clear();
    copies_.clear();
  }

 private:
  static at::DataPtr take_memory(const at::Tensor& tensor) {
    return tensor.storage().set_data_ptr({nullptr, tensor.device()});
  }

  /// Each storage once, and none that lies under one of `excluded`.
  static std::vector<detail::Copy> copy_all(
      const std::vector<at::Tensor>& tensors,
      const std::vector<at::Tensor>& excluded,
      bool may_pin,
      const std::filesystem::path& folder) {
    std::set<const c10::StorageImpl*> seen;
    for (const at::Tensor& tensor : excluded) {
      seen.insert(tensor.storage().unsafeGetStorageImpl());
    }
    std::vector<detail::Copy> copies;
    int64_t total = 0;
    for (const at::Tensor& tensor : tensors) {
      if (seen.insert(tensor.storage().unsafeGetStorageImpl()).second) {
        copies.push_back({tensor});
        total += static_cast<int64_t>(tensor.storage().nbytes());
      }
    }
    // One block for all, as pinning each would take the driver far longer.
    const bool on_gpu = !copies.empty() && !copies.front().original.is_cpu();
    const at::Tensor pinned = on_gpu && may_pin ? detail::pinned_bytes(total) : at::Tensor();
    const auto spill = pinned.defined() ? nullptr : std::make_shared<detail::SpillFile>(folder);
    int64_t used = 0;
    for (detail::Copy& copy : copies) {
      const at::Tensor bytes = detail::bytes_under(copy.original);
      if (pinned.defined()) {
        copy.pinned = pinned.narrow(0, used, bytes.numel()).copy_(bytes);
        used += bytes.numel();
      } else {
        copy.spill = spill;
        copy.offset = spill->append(bytes);
      }
    }
    return copies;
  }

  std::function<Tensors()> read_frozen_;
  Tensors frozen_;
  std::vector<detail::Copy> frozen_copies_;  // These outlast a restore.
  std::vector<detail::Copy> copies_;
};

}  // namespace rd::torch
