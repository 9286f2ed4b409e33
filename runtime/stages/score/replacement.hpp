// Which of a graph's nodes stored outputs take the place of.
#pragma once

#include <set>

#include "stages/score/output_layout.hpp"

namespace redraft {

/// The paths of model nodes: "refine.draw".
using NodePaths = std::set<std::string>;

/// What an earlier run answers for: all within `makers`, and whatever had a say in their outputs,
/// such as the verifier that ended a loop or chose among samples.
NodePaths with_all_that_feeds(const Graph& graph, const NodePaths& makers);

/// A graph in which each node of the layout is one call that needs no input, and those that only
/// fed them never run. Nodes keep their indexes, so references stay valid.
class CutGraph {
 public:
  /// `wanted` is what the stage itself reads. Throws a UsageError when what is left needs something
  /// that the layout lacks.
  CutGraph(
      const Graph& whole,
      const OutputLayout& layout,
      std::span<const Reference> wanted,
      const std::set<std::string>& tested);
  CutGraph(const CutGraph&) = delete;
  CutGraph& operator=(const CutGraph&) = delete;
  ~CutGraph() = default;

  const Graph& graph() const { return graph_; }
  const NodePaths& replaced() const { return replaced_; }

 private:
  void replace(size_t index, const OutputLayout& layout);

  Graph graph_;
  NodePaths replaced_;
  Manifest plugin_{.name = "stored"};
  std::deque<ComponentSpec> components_;
  ModelSpecs models_;
};

}  // namespace redraft
