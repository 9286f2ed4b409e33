// The scores that one item adds to an eval stage's metrics.
#pragma once

#include "stages/metric.hpp"

namespace redraft {

/// One item's part in the metrics.
class ItemScores {
 public:
  /// A list adds each element, and a record adds to the metrics "name.key". After a bad reply from
  /// the tested node, the score is `lowest`; after any other failure, the metric decides.
  void add(
      const Metric& metric, const Reference& port, const Reading& reading, const Value& lowest);

  /// In place of `add`, for a metric with a `truth`. Two lists go in step.
  void add_predictions(
      const Metric& metric, const Reference& port, const Reading& reading, const Reading& truth);

  /// For a metric with `pass_at`, after all its ports: one score takes the place of its samples.
  void estimate_passes(const Metric& metric);

  /// A number, or a list of them, for each metric that does not omit the item.
  Record scores() const;

  /// Likewise, a list of [prediction, truth]. The prediction is null for a bad reply.
  Record predictions() const;

  /// "METRIC.accuracy" for this item, where its predictions are verdicts or have a `threshold`.
  Record accuracies(std::span<const Metric> metrics) const;

  /// By metric, the places among its scores where `lowest` was null, and 0 stands in for it.
  const Record& provisional() const { return provisional_; }

  /// The metrics that a failure touched.
  const List& unscored() const { return unscored_; }

  /// Set when a score was not a finite number, or not on its scale.
  const FailurePtr& fault() const { return fault_; }

 private:
  using Columns = std::vector<std::pair<std::string, List>>;

  /// Where a score comes from, and the metric or the part of one that it goes to.
  struct Target {
    const Metric& metric;
    const Reference& port;
    std::string name;
    Value lowest;

    Target part(const std::string& key) const;
  };

  void add_reading(const Target& target, const Reading& reading);
  void add_value(const Target& target, const Value& value);
  void add_failure(const Target& target);
  void add_lowest(const Target& target);
  void add_prediction(const Target& target, const Reading& reading, const Value& truth);
  void note_failure(const Metric& metric, const std::string& name);
  bool is_omitted(const std::string& name) const;
  static List& column(Columns& columns, const std::string& name);

  Columns scores_;
  Columns predictions_;
  Record provisional_;
  List unscored_;
  std::vector<std::string> omitted_;
  FailurePtr fault_;
};

/// The failure of a port whose value was to be a score, or null when it is a finite number.
FailurePtr check_score(const Reference& port, const Value& value);

}  // namespace redraft
