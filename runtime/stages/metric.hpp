// An eval stage's metrics, as its config gives them.
#pragma once

#include "base/fields.hpp"
#include "graph/lane.hpp"
#include "graph/scale.hpp"
#include "graph/types.hpp"

namespace redraft {

struct Metric {
  /// What becomes of an item when one of the ports failed. It is counted as failed in every case.
  enum class OnFailure {
    omit_item,
    omit_score,  ///< Its other ports still count.
    lowest,      ///< That port takes the score of a bad reply.
  };

  std::string name;
  std::vector<Reference> ports;  ///< Pooled.

  /// The mean is taken within each value of this, and then over those means.
  std::optional<Reference> macro;

  /// The ends of the ports' scale, which are reported as 0 and 100.
  std::optional<std::pair<double, double>> percent_of;
  OnFailure on_failure = OnFailure::omit_item;

  /// The right yes or no. The ports then predict it, and the figures are F1 and its like.
  std::optional<Reference> truth;

  /// An item scores the chance that one of this many of its samples passes. 0 for a plain mean.
  int64_t pass_at = 0;

  /// The least score that is a yes or a pass.
  std::optional<double> threshold;

  void check(const GraphTypes& types) const;

  /// Whether a port may be a record, each of whose keys then gives a figure.
  bool may_have_parts(const GraphTypes& types) const;

  /// The names of the other figures that it may give.
  std::vector<std::string> figures(const GraphTypes& types) const;

  /// That of the scores that one of its ports adds.
  Value scale_of(const Reference& port, const GraphScales& scales) const;
};

/// A metric on a record has one part for each key: "scores.quality" is a part of "scores".
bool is_part_of(const std::string& metric, const std::string& whole);

std::vector<Metric> parse_metrics(const Setting& table, const Graph& graph);

/// Every score that the graph's nodes give, each named after its port.
std::vector<Metric> default_metrics(const Graph& graph);

/// What an item has stored for one metric, which is a number or a list of them.
inline List score_list(const Value& scores) {
  return scores.kind() == RD_LIST ? scores.list() : List{scores};
}

/// What items with the same value, or the same picture, have in common. Null for a blank.
Value cluster_label(const Value& value);

}  // namespace redraft
