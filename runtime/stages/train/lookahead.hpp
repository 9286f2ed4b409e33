// The batches that are on their way through the graph while an earlier one is trained on.
#pragma once

#include "stages/stage.hpp"
#include "stages/train/rollout_log.hpp"

namespace redraft {

/// This rank's share of one batch.
struct RolloutBatch {
  int64_t step = 0;
  std::vector<Item> items;
  std::vector<int64_t> positions;  ///< Of the items, in the stage's order.
  std::vector<Seed> seeds;
  std::optional<Scheduler> scheduler;
  std::shared_ptr<RolloutLog> log;  ///< Null when no checkpoint can come before its update.
  std::vector<LaneResult> lanes;    ///< Once it has ended.
};

/// For the engine's own thread, which does the batches' work on its device only while it waits
/// here. A batch that fails halts the session.
class Lookahead {
 public:
  /// It lets go of `hold` once the batch's policies have drawn all that they will.
  using RunBatch = std::function<Task<>(RolloutBatch&, Hold hold)>;

  explicit Lookahead(Session& session) : session_(session) {}
  Lookahead(const Lookahead&) = delete;
  Lookahead& operator=(const Lookahead&) = delete;

  /// Halts the session if any is still under way.
  ~Lookahead();

  /// Those that have not been taken.
  int64_t size() const { return std::ssize(batches_); }

  void launch(std::unique_ptr<RolloutBatch> batch, RunBatch run);

  /// Waits for the oldest.
  std::unique_ptr<RolloutBatch> take_oldest();

  /// Afterwards the weights may change.
  void wait_until_drawn();

  void wait_until_ended();

  /// The entries of the logs from that step on. After a failure it leaves out a log that is not
  /// whole, so that no episode has two versions of the weights.
  List pending(int64_t first_step);

  /// What a resumed stage's first batches take in place of drawing.
  std::shared_ptr<const Drawn> restored;

 private:
  /// Changed on the engine's coordinator.
  struct Entry {
    std::unique_ptr<RolloutBatch> batch;
    bool is_drawn = false;
    bool has_ended = false;
  };

  Task<> follow(std::shared_ptr<Entry> entry, RunBatch run);
  bool are_all(bool Entry::* state) const;

  Session& session_;
  Condition changed_;
  std::deque<std::shared_ptr<Entry>> batches_;
  std::pair<int64_t, std::shared_ptr<RolloutLog>> taken_;  ///< That step may yet fail.
};

}  // namespace redraft
