// One item's way through a graph.
#pragma once

#include <map>
#include <memory>
#include <redraft/cxx/random.hpp>

#include "graph/graph.hpp"

namespace redraft {

struct Seed {
  uint64_t value = 0;

  /// What `value` would be if it came from the stage's name and the item's position. A call cache
  /// of format 1 holds its replies under that.
  uint64_t positional = value;

  Seed derive(const auto& coordinate) const {
    return {rd::derive(value, coordinate), rd::derive(positional, coordinate)};
  }
};

/// A field of a lane's item: for each cell that is not text, the text that its file has, as "1.10".
constexpr std::string_view written_field = "@written";

/// A component that declares this input gets those texts there, by port. No node binds it.
constexpr std::string_view spellings_port = "as_written";

struct Failure;

/// Shared by everything downstream of the fault; null when there is none.
using FailurePtr = std::shared_ptr<const Failure>;

struct Failure {
  rd_status status = RD_BAD_INPUT;
  std::string node;  ///< With its indexes: "refine[2].draw".
  std::string message;
  bool tested =
      false;  ///< The tested model caused it: a bad reply, which is an outcome and is scored.

  /// For a list in which bad replies spoilt single elements: the failure of each, or null.
  std::vector<FailurePtr> elements;
};

/// Who answers for a value that cannot be used. Tools pass on the origin of their inputs.
enum class Origin {
  data,
  tested,
  tested_and_data,  ///< A list of both, or a text that joins them.
  other_model,      ///< Such as a judge, whatever it was shown.
};

/// The failure to blame when there are two. The tested model's wins: its item scores the lowest
/// whatever else went wrong.
FailurePtr blame(const FailurePtr& first, const FailurePtr& second);

/// The failure of a list whose elements have these, or null. A fault fails the whole list, since a
/// mean over the rest would be biased. A bad reply spoils only its own element.
FailurePtr failure_of_list(std::vector<FailurePtr> elements);

struct Outcome;

struct Lane {
  size_t root = 0;  ///< Which of the stage's lanes this one comes from.
  std::string id;
  Record item;  ///< For a graph, its item. For a node, its inputs.
  Seed seed;
  Seed group_seed;  ///< As `seed`, but leaving out which sample this is.
  std::string path;
  std::map<std::string, Origin> origins;  ///< Of the fields of `item` that are not the data's.

  /// The fields that a bad reply spoilt. The lane goes on to the calls that need them, so that it
  /// ends with as many scores as it would have had.
  std::map<std::string, FailurePtr> spoilt;

  int64_t round = 0;  ///< Of the innermost `repeat`, from 0.

  size_t place = 0;  ///< Of its root among those of its item.

  /// The conversations so far of the nodes that `remember`, or null. For a graph it is a record by
  /// node, and for a node that gives lists, a list by element.
  Value memory;

  Origin origin_of(const std::string& field) const;

  /// The bad reply that leaves a model nothing to work on, or null.
  FailurePtr obstacle() const;

  Lane into(const Node& node, Outcome inputs) const;

  /// For one element of `each`, or one round of `repeat`.
  Lane at(size_t index) const;

  Lane sample(size_t index) const;
};

/// What a node gave for one lane. A node that was skipped gives nothing, and does not fail.
struct Outcome {
  Record ports;
  FailurePtr failure;

  /// For a port listed here, this stands in place of `failure`. So a called graph's outputs fail
  /// one by one, as its nodes would in the caller.
  std::map<std::string, FailurePtr> by_port;

  /// Likewise.
  Origin origin = Origin::data;
  std::map<std::string, Origin> origins;

  Value memory;  ///< For the next round: see Lane. Null leaves it as it was.

  Origin origin_of(const std::string& port) const;
  const FailurePtr& failure_of(const std::string& port) const;
  bool is_bad_reply() const { return failure && failure->tested; }
  bool is_fault() const { return failure && !failure->tested; }
};

/// A reference's value for one lane.
struct Reading {
  Value value;
  FailurePtr failure;

  /// Whether it is a list whose elements stand or fall one by one.
  bool has_elements() const;

  /// A reading that has no elements stands for each.
  Reading element(size_t index) const;
};

/// Null, or a text of white space.
bool is_blank_value(const Value& value);

/// `outcomes` are those of the graph's nodes.
Reading read(const Reference& reference, const Lane& lane, std::span<const Outcome> outcomes);
Origin origin_of(const Reference& reference, const Lane& lane, std::span<const Outcome> outcomes);

/// The node's inputs, of their ports' types, as the ports of an outcome; or why the node fails;
/// or nothing when it is skipped.
std::optional<Outcome> gather_inputs(
    const Node& node, const Lane& lane, std::span<const Outcome> outcomes);

/// A failure of the lane's own node.
Outcome fail(const Lane& lane, std::string message, bool tested = false);

}  // namespace redraft
