#pragma once

#include <filesystem>

namespace redraft {

/// The main memory that this process could still take without swapping: the least of what the
/// machine has available, and of what each of its control groups has left. `root` holds /proc and
/// /sys.
size_t free_host_memory(const std::filesystem::path& root = "/");

/// The machine's main memory, or the least of its control groups' limits.
size_t total_host_memory(const std::filesystem::path& root = "/");

}  // namespace redraft
