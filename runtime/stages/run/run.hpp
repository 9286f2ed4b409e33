// Runs an experiment's stages in a run folder, or carries on with them.
#pragma once

#include "stages/run/contents.hpp"
#include "stages/run/facts.hpp"
#include "stages/run/memory_plan.hpp"
#include "stages/run/other_ranks.hpp"

namespace redraft {

struct RunOptions {
  std::optional<std::filesystem::path> out;
  std::optional<int64_t> limit;
  bool retry_failed = false;
  CallWatcher watch;
  ranks::Job* job = nullptr;  ///< Of which this process is rank 0.
  bool fresh = false;
};

/// A stage's entry in summary.json.
using Summarise = std::function<Record(const Database&, const StageRow&)>;

class Run {
 public:
  /// Does all that can find bad input, and throws a UsageError for it: reads the data, loads the
  /// models, and compares the config with the one that began the run.
  Run(Engine& engine, Experiment& experiment, const RunOptions& options);

  /// Calls `after_stage` as each stage ends. `summarise` gives each validation its figures.
  void execute(const std::function<void()>& after_stage, const Summarise& summarise = {});

  /// Those that it kept for its resumes, once it has no item left to make.
  void drop_own_replies();

  bool is_fresh() const { return options_.fresh; }
  RunFolder& folder() { return *folder_; }

  /// Stores each model's usage, each node's time, and the use of memory, so far.
  void record_totals();

 private:
  void prepare();
  Record current_identity() const;
  bool keep_defaults();
  void announce(const Stage& stage);
  void open_generated_data(Stage& stage, bool is_begun);
  bool may_retry(size_t index);
  void note_times();
  void check_resumable(const Value& identity);
  void check_contents();
  void set_conventions();
  void load_models();
  void read_begun();
  void run_stage(size_t index, const Summarise& summarise);
  void note_reads(const Stage& stage);
  void load_checkpoint(const Stage& stage, const ModelSpec& model, bool best);
  Record validate(const Stage& owner, int64_t step, const Summarise& summarise);

  Experiment& experiment_;
  RunOptions options_;
  Session session_;
  OtherRanks others_;
  std::optional<RunFolder> folder_;
  std::vector<StageRow> begun_;
  std::optional<size_t> continued_;  ///< The last of those, if its `steps` have been raised.
  std::optional<Contents> contents_;
  std::optional<MemoryPlan> plan_;
  std::optional<MemoryRecord> memory_;
  const Stage* running_ = nullptr;
  Record times_;  ///< Of each stage's nodes.
};

}  // namespace redraft
