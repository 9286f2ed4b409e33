// What a run has recorded about one stage, beside its results.
#pragma once

#include "report/estimate.hpp"
#include "store/database.hpp"

namespace redraft {

/// Runs of earlier releases lack some of it.
class StageFacts {
 public:
  StageFacts(const Database& database, const std::string& stage);

  /// Its metrics or rewards, whether or not any item has a score in them.
  std::vector<std::string> metrics() const;

  /// Of a metric, or of a part of one, as far as the config and the manifests tell.
  std::optional<Interval> scale_of(const std::string& metric) const;

  /// {items, all} for its data: after `--limit`, and before. Null for a mix.
  const Value& count() const { return count_; }

  /// The paths of its tested nodes, named or evident; null for a run of release 0.1.0.
  const Value& tested() const { return tested_; }

 private:
  Record scales_;
  Value count_;
  Value tested_;
};

/// The outline of each node of the stage's graph, by its path, such as "refine" and "refine.draw".
std::map<std::string, Value> outlined_nodes(const Database& database, const std::string& stage);

/// "refine.draw" for "refine[2].draw".
std::string without_indexes(std::string path);

/// The run's `--limit`; null when it has none, or that left nothing out.
Value effective_limit(const Database& database);

/// The stages of the run that have not begun.
List stages_to_come(const Database& database);

/// {total, mean} over an eval stage's `items`: the calls of nodes whose role is editor, also those
/// that failed or that the cache answered. Null with no such node, or for stored outputs.
Value editor_calls(const Database& database, const StageRow& stage, int64_t items);

}  // namespace redraft
