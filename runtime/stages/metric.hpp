// An eval stage's metrics, and the scores that one item adds to them.
#pragma once

#include "graph/lane.hpp"
#include "graph/types.hpp"

namespace redraft {

struct Metric {
  std::string name;
  std::vector<Reference> ports;  ///< Pooled.

  /// The mean is taken within each value of this, and then over those means.
  std::optional<Reference> macro;

  void check(const GraphTypes& types) const;
};

/// A metric on a record has one part for each key: "scores.quality" is a part of "scores".
bool is_part_of(const std::string& metric, const std::string& whole);

std::vector<Metric> parse_metrics(const Setting& table, const Graph& graph);

/// Every score that the graph's nodes give, each named after its port.
std::vector<Metric> default_metrics(const Graph& graph);

/// One item's part in the metrics.
class ItemScores {
 public:
  /// A list adds each element, and a record adds to the metrics "name.key". After a bad reply from
  /// the tested node, the score is `lowest`; after any other failure, there is none.
  void add(const std::string& name, const Reference& port, const Reading& reading, double lowest);

  /// A number, or a list of them, for each metric that no failure touched.
  Record scores() const;

  /// The metrics that a failure kept the item out of.
  const List& unscored() const { return unscored_; }

  /// Set when a score was not a finite number.
  const FailurePtr& fault() const { return fault_; }

 private:
  void add_value(const std::string& name, const Reference& port, const Value& value);
  void leave_out(const std::string& name);

  std::vector<std::pair<std::string, List>> scores_;
  List unscored_;
  FailurePtr fault_;
};

/// The failure of a port whose value was to be a score, or null when it is a finite number.
FailurePtr check_score(const Reference& port, const Value& value);

}  // namespace redraft
