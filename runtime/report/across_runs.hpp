// How several runs differ, and correlations in which each is one observation. `stages` is that of a
// comparison.
#pragma once

#include <functional>

#include "base/value.hpp"

namespace redraft {

using Pick = std::function<const Value&(const Value& run)>;

/// The keys of the records that `pick` finds.
std::vector<std::string> keys_of_any(const List& runs, const Pick& pick);

/// The names of the metrics that any of a stage's `runs` has, in the order of their first mention.
std::vector<std::string> metrics_of_any(const List& runs);

/// {labels, matrix} with cells {pearson, spearman, n}, over every metric of every stage, labelled
/// [stage, metric]. A coefficient is null with under three runs, or when a side is constant.
Record metric_correlations(const Record& stages);

/// The same between the categories of each `by` field, with its `stage`, `field` and `metric`.
List category_correlations(const Record& stages);

/// From each run's `model_options`: a value for each run under each key that differs, such as
/// "judge.model". Null is a default, or a model that the run did not use.
Record model_differences(const List& runs);

/// The same from tables of any other keys, such as "seed" or "stages.rl.kl".
Record config_differences(const List& runs);

}  // namespace redraft
