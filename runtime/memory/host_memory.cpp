#include "memory/host_memory.hpp"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>

namespace redraft {

namespace {

/// Where one version of control groups keeps its figures.
struct GroupFiles {
  const char* controller;  ///< As /proc/self/cgroup has it.
  const char* mount;
  const char* limit;
  const char* usage;
  const char* stat_prefix;
};

constexpr GroupFiles group_versions[] = {
    {":memory:",
     "sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     "total_"},
    {"0::", "sys/fs/cgroup", "memory.max", "memory.current", ""}};

/// What follows `key` on the first line that starts with it.
std::optional<size_t> number_in(const std::filesystem::path& path, const std::string& key = "") {
  std::ifstream file(path);
  std::string word;
  while (!key.empty() && file >> word && word != key) {
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

size_t limit_of_group(const std::filesystem::path& folder, const GroupFiles& files) {
  return number_in(folder / files.limit).value_or(std::numeric_limits<size_t>::max());
}

size_t room_in_group(const std::filesystem::path& folder, const GroupFiles& files) {
  const size_t limit = limit_of_group(folder, files);
  // The usage includes cached files, which the kernel drops when it needs their memory.
  size_t used = number_in(folder / files.usage).value_or(0);
  for (const char* cached : {"active_file", "inactive_file"}) {
    const std::string key = files.stat_prefix + std::string(cached);
    used -= std::min(used, number_in(folder / "memory.stat", key).value_or(0));
  }
  return limit - std::min(limit, used);
}

using Measure = decltype(&room_in_group);

/// Every group above the process's limits it too. A container may see only the first of them.
size_t least_of_groups(
    const std::filesystem::path& root, const GroupFiles& files, Measure measure) {
  size_t room = std::numeric_limits<size_t>::max();
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const size_t start = line.find('/');
    if (start == std::string::npos || !line.substr(0, start).ends_with(files.controller)) {
      continue;
    }
    std::filesystem::path folder = root / files.mount;
    room = measure(folder, files);
    for (const auto& name : std::filesystem::path(line.substr(start + 1))) {
      folder /= name;
      room = std::min(room, measure(folder, files));
    }
  }
  return room;
}

size_t host_memory(const std::filesystem::path& root, const std::string& key, Measure measure) {
  const std::optional<size_t> kibibytes = number_in(root / "proc/meminfo", key);
  size_t room = kibibytes ? *kibibytes << 10 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  for (const GroupFiles& files : group_versions) {
    room = std::min(room, least_of_groups(root, files, measure));
  }
  return room;
}

/// Sits just before each block, so that freeing needs no look-up and no lock.
struct Header {
  void* allocation;
  Charge charge;
};

void tune_malloc() {
  // By default glibc returns each large tensor to the kernel, and faults the next one in afresh.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  keep_freed_blocks(0);
  // With an arena for each thread, what one frees is lost to the others, and malloc_trim leaves up
  // to 64 MiB in each.
  mallopt(M_ARENA_MAX, 1);
}

Ledger* open_host_ledger() {
  tune_malloc();
  return new Ledger(free_host_memory());
}

}  // namespace

size_t free_host_memory(const std::filesystem::path& root) {
  return host_memory(root, "MemAvailable:", room_in_group);
}

size_t total_host_memory(const std::filesystem::path& root) {
  return host_memory(root, "MemTotal:", limit_of_group);
}

void* HostBackend::allocate(size_t size, Charge charge, Stream /*stream*/) {
  // malloc reuses freed blocks far better than aligned_alloc does, so the aligning is done here.
  size_t space = size + alignment;
  const size_t whole = sizeof(Header) + space;
  void* allocation = pinner_ != nullptr ? pinner_->allocate_pinned(whole) : std::malloc(whole);
  if (allocation == nullptr) {
    return nullptr;
  }
  void* block = static_cast<Header*>(allocation) + 1;
  std::align(alignment, size, block, space);
  *(static_cast<Header*>(block) - 1) = {allocation, charge};
  return block;
}

Charge HostBackend::deallocate(void* block, Stream /*stream*/) {
  const Header header = *(static_cast<Header*>(block) - 1);
  if (pinner_ != nullptr) {
    pinner_->deallocate_pinned(header.allocation);
  } else {
    std::free(header.allocation);
  }
  return header.charge;
}

void HostBackend::trim() {
  malloc_trim(0);
}

void keep_freed_blocks(size_t budget) {
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(std::clamp<size_t>(budget / 8, 256 << 20, INT_MAX)));
}

Ledger& host_ledger() {
  // Never destroyed: plugins' static tensors are freed after main returns.
  static Ledger* const ledger = open_host_ledger();
  return *ledger;
}

}  // namespace redraft
