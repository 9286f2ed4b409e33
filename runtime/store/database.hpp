// run.sqlite. docs/formats.md describes its tables.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "base/value.hpp"

namespace redraft {

namespace sql {
class Connection;
}

class DeltaWriter;
class TextIndex;

struct StageRow {
  std::string name;
  Value settings;  ///< What the stage was begun with.
  bool done = false;
  int64_t step = 0;   ///< Training steps taken, which also names the checkpoint.
  int64_t drawn = 0;  ///< Training items drawn.
  double seconds = 0;
};

/// Whether the stage with these settings, or this summary, is one of training.
inline bool trains(const Value& stage) {
  return stage["kind"] == "sft" || stage["kind"] == "rl";
}

struct CallRow {
  std::string node;
  std::string status;
  std::string message;
  Value output;
  Value transcript;  ///< Null unless a chat model was asked.
};

/// {status, output, and any message and transcript} for each call, under its node.
Record to_record(std::span<const CallRow> calls);

/// Evaluation stores every item; training stores only those that failed.
struct ItemRow {
  int64_t position = 0;
  std::string id;
  std::string status;  ///< "ok", or the cause of the failure.
  Record details;
  std::vector<CallRow> calls;
};

/// An item that a stage has read, by which a resume sees whether it has changed.
struct ReadRow {
  std::string data;
  int64_t position = 0;
  int64_t key = 0;     ///< What its seed comes from: its id, or else its content.
  std::string stamp;   ///< While this is the same, so is the item.
  std::string digest;  ///< Of its content. Empty when its source failed.
};

/// A figure whose name starts so differs between equal runs, and is only a curve.
constexpr std::string_view timing_prefix = "train/seconds";

/// One figure of one training step.
struct MetricRow {
  int64_t step = 0;
  std::string name;
  double mean = 0;
  int64_t n = 1;
  int64_t failed = 0;
};

/// A group of rollouts that an RL step keeps for the report.
struct GroupRow {
  int64_t step = 0;
  std::string kind;  ///< Why it was kept: "best", "worst" or "widest".
  Value details;
};

/// What the steps of a training stage have to store.
struct TrainingRows {
  std::vector<ItemRow> items;
  std::vector<MetricRow> metrics;
  std::vector<GroupRow> groups;
};

/// One figure over a span of steps.
struct CurvePoint {
  std::string name;
  int64_t last_step = 0;
  double mean = 0;
  double lowest = 0;
  double highest = 0;
};

/// Safe on any thread.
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

  /// Stores the facts that `set` sets all together, with one wait for the disk.
  void set_facts(const std::function<void()>& set);

  /// Those that have begun, in order.
  std::vector<StageRow> stages() const;

  /// All or nothing. An item replaces any at its position.
  void commit(
      const StageRow& stage,
      std::span<const ItemRow> items,
      std::span<const MetricRow> metrics,
      std::span<const GroupRow> groups = {},
      const Record& facts = {});

  /// Deletes the stage, with its rows in every table and those of its parts, such as "S.validate".
  void remove_stage(const std::string& stage);

  /// The next commit stores it, unless the stage has read that item before.
  void note_read(const std::string& stage, ReadRow read);

  /// Up to `count` of them from position `begin` on, in order.
  std::vector<ReadRow> reads(
      const std::string& stage, const std::string& data, int64_t begin, int64_t count) const;

  /// Stores each of `unchanged` anew. Takes out the stage's reads that have the key of one of
  /// `changed`, and with `with_items` their items, so that the stage is no longer done.
  void revise_reads(
      const std::string& stage,
      std::span<const ReadRow> unchanged,
      std::span<const ReadRow> changed,
      bool with_items);

  /// From now on `listener`, which may be empty, is called after each commit.
  void after_commit(std::function<void()> listener) { listener_ = std::move(listener); }

  /// The positions stored in [begin, end).
  std::set<int64_t> positions(
      const std::string& stage, int64_t begin, int64_t end, bool with_failed) const;

  bool has_success(const std::string& stage) const;

  /// Up to `count` items from position `begin` on, in order, and without their calls.
  std::vector<ItemRow> items(const std::string& stage, int64_t begin, int64_t count) const;

  /// The same for all of them.
  void for_each_item(const std::string& stage, const std::function<void(ItemRow&)>& visit) const;

  /// The same, with each one's calls, until `visit` returns false.
  void for_each_whole_item(
      const std::string& stage, const std::function<bool(ItemRow&)>& visit) const;

  enum class Transcripts {
    as_deltas,   ///< Last, under `transcripts`: a delta (see delta.hpp) for each call's path.
    written_out  ///< Each under `transcript` in its call.
  };

  /// The same as JSON: {stage, position, id, status, each of its details, calls}. This is several
  /// times faster, since what was stored is not parsed. That JSON is the context of the deltas, so
  /// its form must not change.
  void for_each_item_as_json(
      const std::string& stage,
      Transcripts form,
      const std::function<bool(std::string_view)>& visit) const;

  /// One of them, which must be there.
  std::string item_as_json(const std::string& stage, int64_t position, Transcripts form) const;

  /// {step, kind, each of its details}, and `transcripts` as an item has them for each rollout.
  std::vector<std::string> groups_as_json(const std::string& stage) const;

  /// What the stage's deltas copy from, each with its number, until `visit` returns false.
  void for_each_passage(
      const std::string& stage, const std::function<bool(int64_t, std::string)>& visit) const;

  /// Without their transcripts.
  std::vector<CallRow> calls(const std::string& stage, int64_t position) const;

  std::vector<MetricRow> metrics(const std::string& stage, int64_t from_step) const;

  /// How many of the stage's calls are stored under each path.
  std::map<std::string, int64_t> call_counts(const std::string& stage) const;

  /// A point for each figure in each span of `width` steps, in order.
  std::vector<CurvePoint> curves(const std::string& stage, int64_t width) const;

 private:
  void put_item(const std::string& stage, const ItemRow& item);
  void put_group(const std::string& stage, const GroupRow& group);
  void put_noted_reads();

  /// {PATH: delta} as JSON, for the calls that have a transcript.
  std::string deltas_of(const std::string& stage, const Record& calls, const TextIndex& context);

  /// An item's JSON, without its transcripts and its closing brace.
  struct OpenItem {
    int64_t position;
    std::string json;
    std::vector<std::pair<std::string, size_t>> call_ends;  ///< Each path, and its closing brace.
  };

  /// Up to `count` from position `begin` on.
  std::vector<OpenItem> open_items(const std::string& stage, int64_t begin, int64_t count) const;

  /// The same, each with its position and its whole JSON.
  std::vector<std::pair<int64_t, std::string>> items_as_json(
      const std::string& stage, int64_t begin, int64_t count, Transcripts form) const;

  /// Those of that item or group, as JSON; empty if it has none.
  std::string deltas_at(const std::string& stage, const std::string& kind, int64_t position) const;

  /// `passages` holds those that have been read.
  std::string written_out(
      OpenItem item, const std::string& deltas, std::map<int64_t, std::string>& passages) const;

  std::unique_ptr<sql::Connection> sqlite_;
  mutable std::map<std::string, Value> facts_;  ///< Those that have been read, under its lock.
  bool has_transcripts_ = false;                ///< A run of release 0.1.0 lacks their tables.
  std::unique_ptr<DeltaWriter> deltas_;         ///< It knows passages of `deltas_stage_` alone.
  std::string deltas_stage_;
  std::function<void()> listener_;
  std::mutex reads_mutex_;
  std::vector<std::pair<std::string, ReadRow>> unstored_reads_;
};

}  // namespace redraft
