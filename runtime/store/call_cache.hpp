// Replies that were paid for or slow to make, shared between runs. docs/runs.md has the format.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "values/value.hpp"

namespace SQLite {
class Database;
}

namespace redraft {

/// Safe on any thread, and beside other processes.
class CallCache {
 public:
  static constexpr int format_version = 1;

  /// Throws a UsageError when the folder's cache cannot be written, or is from a later redraft.
  explicit CallCache(const std::filesystem::path& folder);
  CallCache(const CallCache&) = delete;
  CallCache& operator=(const CallCache&) = delete;
  ~CallCache();

  std::optional<Record> find(const std::string& key);

  /// Returns what the key stands for from now on, which survives a kill: `output`, unless another
  /// run was first. One that holds a tensor is not kept.
  Record keep(const std::string& key, Record output);

  void forget(const std::string& key);

  /// Each default of the component `use` as this cache first met it, which may be `today`.
  Record first_defaults(const std::string& use, const Record& today);

 private:
  /// Runs `work` alone, and names the file in whatever SQLite throws.
  template <class Work>
  auto exclusively(Work work);

  std::filesystem::path file_;
  std::mutex mutex_;
  std::unique_ptr<SQLite::Database> sqlite_;
};

}  // namespace redraft
