// The [graphs] of a config, with every name resolved.
#pragma once

#include "graph/model_spec.hpp"

namespace redraft {

/// Where a value comes from: "item.prompt", "judge.scores.quality", a constant, or a list of those.
struct Reference {
  enum class Kind { item, node, constant, list };

  Kind kind = Kind::constant;
  Location where;
  std::string text;               ///< As written.
  size_t node = 0;                ///< An index into the graph's nodes.
  std::vector<std::string> path;  ///< The port or field, then any fields within it.
  Value constant;
  std::vector<Reference> elements;

  /// Calls `visit` with each reference to the item or to a node.
  void for_each_leaf(const std::function<void(const Reference&)>& visit) const;
};

struct Input {
  Port port;
  Reference from;
  bool implicit = false;  ///< Not bound, so it takes the item's field of the same name.
  bool each = false;      ///< `from` is a list, and the node runs on each element.

  /// What `from` must be.
  Type type() const { return each ? port.type.list_of() : port.type; }

  /// Nobody asked for it, and the item need not have it.
  bool may_be_absent() const { return implicit && port.optional; }
};

struct Repeat {
  int64_t max = 1;
  std::optional<Setting> until;  ///< Names an output.
  std::vector<Setting> carry;    ///< Each key is an input, and its text names an output.
};

/// The ports that a node with `versus` needs: the other lane's value, and the chance of beating it.
constexpr std::string_view rival_port = "rival";
constexpr std::string_view preference_port = "score";

struct Graph;

struct Node {
  std::string name;
  Location where;
  const ModelSpec* model = nullptr;  ///< Either this,
  const Graph* graph = nullptr;      ///< or this.
  std::vector<Input> inputs;

  // The modifiers, from the outermost.
  std::optional<Reference> when;
  std::optional<Reference> unless;
  bool each = false;
  int64_t samples = 0;            ///< 0 without the modifier.
  std::optional<Setting> select;  ///< Names an output, or a field within one.
  std::optional<Repeat> repeat;
  std::string versus;  ///< The input in which a lane meets each other one of its group, or empty.
  bool seed_by_group = false;
  bool remembers = false;  ///< In a loop, its model sees its earlier turns.

  void for_each_reference(const std::function<void(const Reference&)>& visit) const;
  bool reads_only_the_item() const;

  /// Whether a round of its loop takes that input from the round before.
  bool carries(const Input& input) const {
    return repeat && find_named(repeat->carry, input.port.name) != nullptr;
  }

  bool keeps_all_samples() const { return samples > 0 && !select; }

  /// Whether each output is a list of the callee's.
  bool gives_lists() const { return each || keeps_all_samples(); }
};

struct Graph {
  std::string name;
  Location where;
  std::vector<Node> nodes;

  /// Indexes of nodes. Those of one level depend only on earlier levels.
  std::vector<std::vector<size_t>> levels;

  std::vector<std::string> output_names;
  std::vector<Reference> outputs;

  /// The fields of its item that it uses, which are the inputs of a node that calls it.
  std::vector<Port> reads;

  /// Null when it has none of that name.
  const Reference* output(std::string_view port) const;
};

/// Elements keep their addresses when the container is moved.
using Graphs = std::deque<Graph>;

/// Puts each node in the level after the last that it reads. Throws a UsageError for a cycle.
std::vector<std::vector<size_t>> order_in_levels(const std::vector<Node>& nodes);

/// Calls `visit` with each node that calls a model, in subgraphs too, and its path: "refine.draw".
void for_each_model_node(
    const Graph& graph, const std::function<void(const Node&, const std::string& path)>& visit);

/// The nodes along a path such as "refine.draw", from the outermost. It must exist.
std::vector<const Node*> nodes_along(const Graph& graph, std::string_view path);

/// "a.b" as {"a", "b"}.
std::vector<std::string> split_path(std::string_view text);

/// The value at `path` within `record`; null when any step of it is missing.
const Value& follow(const Record& record, const std::vector<std::string>& path);

}  // namespace redraft
