// What the kinds of stage have in common.
#pragma once

#include "engine/session.hpp"
#include "graph/phases.hpp"
#include "graph/scheduler.hpp"
#include "host/ranks/team.hpp"
#include "stages/dataset.hpp"
#include "stages/score_lists.hpp"
#include "store/run_folder.hpp"

namespace redraft {

/// What a [[stages]] table can name.
struct StageScope {
  const Catalog& catalog;
  const ModelSpecs& models;
  const Graphs& graphs;
  std::deque<Dataset>& datasets;
};

/// Sees each model call of an eval or generate stage as it ends, one at a time. May be empty.
using CallWatcher = std::function<void(const CallRow&)>;

/// What a stage runs with.
struct StageContext {
  Session& session;
  RunFolder& folder;
  int ranks = 1;
  bool retry_failed = false;
  CallWatcher watch;

  /// Whether windows at different nodes would have its models swapped, or their batches halved.
  std::function<bool()> is_short_of_memory;

  /// Runs a training stage's validation after that step, and gives its summary.
  std::function<Record(int64_t step)> validate;

  /// Gives the ranks that are to divide a training stage's items, once its policies have begun.
  std::function<ranks::Team()> form_team;
};

class Stage {
 public:
  /// The items in a window, unless a stage gives its `batch`.
  static constexpr int64_t usual_batch = 64;

  struct Source {
    Dataset* dataset;
    double weight;
  };

  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  const std::string& name() const { return table_.name; }
  const Setting& table() const { return table_; }
  const Graph& graph() const { return *graph_; }
  const std::vector<Source>& sources() const { return sources_; }

  /// The paths of the nodes whose bad replies are outcomes, outside of training.
  const std::set<std::string>& tested() const { return tested_; }

  /// Leaves only a node that its table names.
  void test_no_evident_model() {
    if (table_.find("tested") == nullptr) {
      tested_.clear();
    }
  }

  /// Checks every port against what is known so far of the data's fields.
  void check() const;

  /// Whether its graph, or one of its own keys, reads that field of an item.
  bool reads(const std::string& field) const;

  /// One line, for `redraft check`.
  virtual std::string describe() const = 0;

  /// By name, the scale of each of its metrics or rewards: see graph/scale.hpp.
  virtual Record scales() const { return {}; }

  /// The models that it calls, without their backends.
  virtual std::vector<const ModelSpec*> models() const;

  /// Every component that it loads.
  virtual std::vector<const Choice*> components() const;

  /// The components that its own table describes.
  virtual std::vector<Choice*> advantages() { return {}; }

  /// The models whose weights it changes.
  virtual std::vector<const ModelSpec*> trained_models() const { return {}; }
  bool trains() const { return !trained_models().empty(); }

  /// What one window or step asks of the models on a device, in order.
  virtual std::vector<Phase> phases() const = 0;

  /// Creates the models that it needs.
  virtual void load(Session& session);

  /// Looks for faults in the data, before any stage of the run has begun its work.
  virtual void screen(Session& /*session*/) {}

  /// Carries on from `state`. Afterwards the models hold the weights that the stage ends with, even
  /// when an earlier process did all of its work.
  virtual void run(const StageContext& context, StageRow state) = 0;

 protected:
  /// `keys` are those of the kind, beside the ones that every stage has. Without a
  /// `default_graph`, a stage that names no graph takes the config's only one.
  Stage(
      const Setting& table,
      const StageScope& scope,
      std::vector<std::string> keys,
      const Graph* default_graph = nullptr);

  /// With no data. It tests, samples and scores as `like` does, which may be null.
  Stage(const Graph& graph, const Stage* like);

  virtual void check(const GraphTypes& types) const = 0;

  /// Runs `graph`, which has the same nodes in the same order, in place of the one that it names.
  void set_graph(const Graph& graph) { graph_ = &graph; }

  void set_tested(std::set<std::string> paths) { tested_ = std::move(paths); }

  /// By path, how the nodes that it tests or trains are called.
  virtual std::map<std::string, Testing> testing() const;

  /// Those of its graph.
  std::vector<Phase> graph_phases(int64_t items, int64_t samples) const;

  Reference reference(const Setting& setting) const;

  /// The model node at the path that `setting` gives.
  const Node& node_at(const Setting& setting) const;

  /// What a bad reply scores in the metric or reward called `name`: the stage's `lowest`, or else
  /// the bottom of `scale`. Null when there is neither.
  Value lowest(const std::string& name, const Value& scale) const;

  /// Notes a port that it scores, with the stage's `lowest` on that port's own scale, or null.
  void add_scored(const Reference& port, Value lowest, bool is_answer = false) {
    scored_.push_back({port, std::move(lowest), is_answer});
  }

  void check_lowest(const std::vector<std::string>& names) const;

  uint64_t seed(const Session& session) const;

  /// Those that its models compute on.
  std::set<Device> devices() const;

  /// The most calls that its remote models take at once; 0 if it has none.
  int64_t concurrency() const;

  Scheduler scheduler_for(const Session& session) const;

  /// Runs one window: `samples` lanes for each item, whose results are adjacent. A lane's root is
  /// its place among them. There is one seed for each item.
  Task<std::vector<LaneResult>> run_items(
      const Scheduler& scheduler,
      std::span<const Item> items,
      std::span<const Seed> seeds,
      int64_t samples,
      std::span<const Reference> wanted,
      Hold hold = {}) const;

 private:
  Setting table_;
  const Graph* graph_;
  std::vector<Source> sources_;
  std::set<std::string> tested_;
  std::vector<ScoredPort> scored_;
  mutable std::set<std::string> named_fields_;  // By the references that it has parsed.
};

/// As run folders store it.
Record to_record(const Failure& failure);
CallRow to_row(Turn turn);

}  // namespace redraft
