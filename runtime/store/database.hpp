// run.sqlite. docs/runs.md describes its tables.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>

#include "values/value.hpp"

namespace SQLite {
class Database;
}

namespace redraft {

struct StageRow {
  std::string name;
  Value settings;  ///< What the stage was begun with.
  bool done = false;
  int64_t step = 0;   ///< Training steps taken, which also names the checkpoint.
  int64_t drawn = 0;  ///< Training items drawn.
  double seconds = 0;
};

struct CallRow {
  std::string node;
  std::string status;
  std::string message;
  Value output;
};

/// Evaluation stores every item; training stores only those that failed.
struct ItemRow {
  int64_t position = 0;
  std::string id;
  std::string status;  ///< "ok", or the cause of the failure.
  Record details;
  std::vector<CallRow> calls;
};

/// One figure of one training step.
struct MetricRow {
  int64_t step = 0;
  std::string name;
  double mean = 0;
  int64_t n = 1;
  int64_t failed = 0;
};

class Database {
 public:
  static constexpr int format_version = 1;

  /// Throws a UsageError for a file that is not a run's, or is from a later redraft.
  Database(const std::filesystem::path& file, bool writable);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  /// Null when it has not been set.
  Value fact(const std::string& name) const;
  void set_fact(const std::string& name, const Value& value);

  /// Those that have begun, in order.
  std::vector<StageRow> stages() const;

  /// All or nothing. An item replaces any at its position.
  void commit(
      const StageRow& stage, std::span<const ItemRow> items, std::span<const MetricRow> metrics);

  /// The positions stored in [begin, end).
  std::set<int64_t> positions(
      const std::string& stage, int64_t begin, int64_t end, bool with_failed) const;

  /// Up to `count` items from position `begin` on, in order, and without their calls.
  std::vector<ItemRow> items(const std::string& stage, int64_t begin, int64_t count) const;

  /// The same for all of them.
  void for_each_item(const std::string& stage, const std::function<void(ItemRow&)>& visit) const;

  std::vector<CallRow> calls(const std::string& stage, int64_t position) const;
  std::vector<MetricRow> metrics(const std::string& stage, int64_t from_step) const;

 private:
  std::unique_ptr<SQLite::Database> sqlite_;
};

}  // namespace redraft
