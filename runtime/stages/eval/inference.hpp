// A stage that goes through one data set in windows, and stores what happened to each item.
#pragma once

#include "stages/stage.hpp"

namespace redraft {

class InferenceStage : public Stage {
 public:
  std::vector<Phase> phases() const override;
  void run(const StageContext& context, StageRow state) final;

  /// An item's seed then comes from its key, and not from its position and the stage's name.
  /// `repeat` counts the earlier stages that do the same, which must not get the same samples.
  void seed_by_key(int64_t repeat) { repeat_ = repeat; }

  Dataset& dataset() const { return *sources().front().dataset; }

 protected:
  /// What the kind of stage makes of one item.
  struct Findings {
    Record details;
    FailurePtr fault;
  };

  InferenceStage(
      const Setting& table,
      const StageScope& scope,
      std::vector<std::string> keys,
      const Graph* default_graph = nullptr);

  void check(const GraphTypes& types) const override;

  /// The references that are read for each try.
  std::vector<Reference> wanted() const;

  /// The first of those, in the order in which `assess` takes their readings.
  virtual std::vector<Reference> assessed() const = 0;

  virtual Findings assess(const Item& item, std::span<const LaneResult> tries) const = 0;

  /// How often the graph runs on each item. The calls of the first try are stored.
  virtual int64_t tries() const { return 1; }

  /// The items in a window that is more than one item, unless the stage gives a `batch`.
  virtual int64_t default_batch() const { return usual_batch; }

  virtual Scheduler::StandIn stand_in(const std::vector<Item>& /*items*/) const { return {}; }

  virtual std::set<int64_t> positions_done(
      const StageContext& context, int64_t begin, int64_t end) const;

  /// Sees each score that this process stores.
  virtual void note_score(const std::string& /*name*/, double /*score*/) {}

  /// Whether `has_enough` can be true. No item is then begun ahead of that answer.
  virtual bool may_end_early() const { return false; }

  /// Asked after each window in turn, whichever process ran it. True ends the stage.
  virtual bool has_enough(const Database& /*database*/, int64_t /*begin*/, int64_t /*end*/) {
    return false;
  }

  /// The stage is done once this returns. `was_done` if it already was, and no item has changed.
  virtual void finish(RunFolder& /*folder*/, bool /*was_done*/) const {}

 private:
  class Pass;

  int64_t window_size() const;
  int64_t most_windows() const;
  ItemRow row_of(const Item& item, std::span<LaneResult> tries, const RunFolder& folder) const;

  std::vector<Reference> gallery_;
  int64_t batch_;  ///< 0 for the default.
  std::optional<int64_t> repeat_;
};

}  // namespace redraft
