// Replies that were paid for or slow to make. docs/formats.md has the format.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "base/value.hpp"

namespace redraft {

namespace sql {
class Connection;
}

/// Safe on any thread, and on a network's file system.
class CallCache {
 public:
  static constexpr int format_version = 1;

  static constexpr const char* file_name = "calls.sqlite";

  /// Whether processes on other machines may have it open too, or the caller holds its folder.
  enum class Access { shared, sole };

  /// Throws a UsageError when the folder's cache cannot be written, or is from a later redraft.
  CallCache(const std::filesystem::path& folder, Access access);
  CallCache(const CallCache&) = delete;
  CallCache& operator=(const CallCache&) = delete;
  ~CallCache();

  std::optional<Record> find(const std::string& key);

  struct Entry {
    const std::string& key;
    Record& output;
  };

  /// Stores them in one write, which survives a kill. Where another run was first, `output` becomes
  /// that run's. One that holds a tensor is not kept.
  void keep(std::span<const Entry> entries);

  void forget(const std::string& key);

  /// False when there is nothing under `from`.
  bool rename(const std::string& from, const std::string& to);

  /// Each default of the component `use` as this cache first met it, which may be `today`.
  Record first_defaults(const std::string& use, const Record& today);

  /// Whether it held replies when this was first asked, as one from release 0.1.0 does.
  bool began_with_replies();

 private:
  /// Runs `work` alone, and names the file in whatever SQLite throws.
  template <class Work>
  auto exclusively(Work work);

  std::filesystem::path file_;
  std::mutex mutex_;
  std::unique_ptr<sql::Connection> sqlite_;
};

}  // namespace redraft
