// Outputs that were made earlier, in place of the nodes of an eval stage that would make them.
#pragma once

#include "graph/scheduler.hpp"
#include "stages/score/output_source.hpp"
#include "stages/score/replacement.hpp"

namespace redraft {

struct MissingOutput {
  std::string id;
  std::string node;
  std::string reason;
};

/// What a look at every item's outputs finds, with no model loaded.
struct OutputScan {
  std::vector<MissingOutput> missing;  ///< At most one for an item.
  std::vector<std::string> digests;    ///< Of each item's outputs, by position.
};

class StoredOutputs {
 public:
  /// From the `stored` key of the stage. `wanted` is what the stage reads of its graph.
  StoredOutputs(
      const Setting& stage,
      const Graph& graph,
      OutputLayout layout,
      std::span<const Reference> wanted,
      NodePaths tested,
      const Catalog& catalog);

  /// What the stage runs in place of its own graph.
  const Graph& graph() const { return cut_ ? cut_->graph() : whole_; }

  /// The stage's tested nodes, and those whose outputs a folder holds in their place.
  const NodePaths& tested() const { return tested_; }

  bool replaces(const std::string& path) const { return replaced_.contains(path); }

  /// Throws a UsageError for a field that the items lack.
  void check(const GraphTypes& types) const;

  /// Made on the first call, which must come before `stand_in`. The data set is open.
  const OutputScan& scan(Dataset& dataset);

  /// For lanes whose roots are indexes into `items`, which it keeps a view of.
  Scheduler::StandIn stand_in(std::span<const Item> items) const;

 private:
  struct Recalled {
    Answer answer;
    bool is_absent = false;  ///< Nothing is stored, as against a stored failure.
  };

  void replay_run(const Setting& stored, const OutputLayout& layout);
  void refuse_unstored_ports() const;
  void scan_batch(std::span<const Item> items, OutputScan& scan) const;
  Recalled recall(const Item& item, const Lane& lane, const ReadFile& read) const;

  const Graph& whole_;
  NodePaths tested_;
  NodePaths at_fault_for_gaps_;  ///< The folder's nodes that hold a named or evident one.
  OutputLayout layout_;          ///< Empty for a run.
  std::optional<CutGraph> cut_;
  NodePaths replaced_;
  std::unique_ptr<OutputSource> source_;
  std::optional<OutputScan> scan_;
};

}  // namespace redraft
