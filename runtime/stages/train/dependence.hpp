// What a reward depends on, from the config alone.
#pragma once

#include <map>
#include <set>

#include "graph/graph.hpp"

namespace redraft {

/// The paths of the nodes whose `samples`, or whose `each`, one level of a list runs along.
struct Axis {
  std::set<std::string> samples;
  std::set<std::string> each;

  static Axis of_samples(const Node& node, const std::string& path);
  bool meets(const Axis& other) const;
};

struct Dependence {
  std::set<std::string> nodes;  ///< Those that can change the value, but for plain tools.

  /// The judges, verifiers and rewards whose own scores it is, or is computed from with no data.
  std::set<std::string> opinions;

  std::vector<Axis> axes;  ///< Of its nested lists, from the outermost.
};

class DependenceWalk {
 public:
  explicit DependenceWalk(const Graph& graph);

  /// Of a value in the whole graph.
  Dependence of(const Reference& reference) const { return trace(reference, nodes_, {}); }

  /// Of a port of the graph that the node at `path` calls, in one call.
  const Dependence& within(const std::string& path, const std::string& port) const {
    return called_.at(path).at(port);
  }

  /// What the `each` of the node at `path` runs along.
  const Axis& each_of(const std::string& path) const { return each_.at(path); }

 private:
  using ByPort = std::map<std::string, Dependence>;

  static Dependence trace(
      const Reference& reference, const std::vector<ByPort>& nodes, const ByPort& item);
  std::vector<ByPort> walk(const Graph& graph, const std::string& prefix, const ByPort& item);
  ByPort call(const Node& node, const std::string& path, const ByPort& inputs);

  std::map<std::string, ByPort> called_;
  std::map<std::string, Axis> each_;
  std::vector<ByPort> nodes_;
};

}  // namespace redraft
