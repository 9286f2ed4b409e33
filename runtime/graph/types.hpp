// Checks a graph's ports against each other and against the fields of its items.
#pragma once

#include "graph/graph.hpp"

namespace redraft {

struct ItemFields {
  std::string origin;  ///< For messages: "the data set 'train'".
  std::vector<Port> known;
  bool open = false;  ///< There may be others, not known until the data is read.
};

/// The types in a graph, for items with given fields. Every fault is a UsageError.
class GraphTypes {
 public:
  GraphTypes(const Graph& graph, ItemFields item);

  const std::vector<Port>& outputs_of(size_t node) const { return outputs_[node]; }
  Type type_of(const Reference& reference) const;

  /// `user` is what needs the value, for the message.
  void expect(const Reference& reference, const Type& wanted, std::string_view user) const;

 private:
  std::vector<Port> check_node(const Node& node) const;
  std::optional<Type> check_input(const Node& node, const Input& input) const;

  const Graph& graph_;
  ItemFields item_;
  std::vector<std::vector<Port>> outputs_;
};

}  // namespace redraft
