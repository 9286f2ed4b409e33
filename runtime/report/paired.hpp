// The differences between two evaluations of the same items.
#pragma once

#include "report/classification.hpp"
#include "stages/score/pairing.hpp"
#include "store/database.hpp"

namespace redraft {

/// As much of a stage's items as pairing needs, by column. An index is an item's place in
/// `contents`.
struct ScoredItems {
  struct Score {
    double mean = 0;
    double count = 0;
    std::string macro_class;
  };

  struct Metric {
    std::optional<Interval> scale;
    std::vector<std::optional<Score>> scores;
  };

  /// A metric with a `truth`. An item that it lacks has no predictions.
  struct Predicted {
    std::vector<PredictedItem> items;
    std::optional<Classifier> classifier;
  };

  ScoredItems(const Database& database, const std::string& stage, const ByPixels& by_pixels = {});

  std::vector<ItemContent> contents;
  std::vector<std::string> clusters;
  std::vector<int64_t> positions;  ///< In the stage.
  std::map<std::string, Metric> metrics;
  std::map<std::string, Predicted> predicted;
  std::map<std::string, Metric> accuracies;  ///< Of each item's own predictions.
  std::map<std::string, std::map<std::string, std::vector<size_t>>> by;  ///< By field and value.
};

struct Changes {
  /// `other` less `baseline`, over the pairs in which both have a score. It has `metrics` and `by`
  /// as a summary does, and counts the `pairs`, those of them with `different_prompts`, and the
  /// items `only_in_baseline` and `only_here`.
  Record difference;

  /// {METRIC: {rose, fell}}, each of those {n, items}. `items` has the largest changes first, as
  /// [the baseline's position, the other's, the score before, the score after].
  Record flips;
};

Changes changes_between(const ScoredItems& baseline, const ScoredItems& other);

/// {STAGE: {EARLIER: paired differences}}, for the eval stages of one run that share a data set.
Record differences_between_stages(const Database& database);

}  // namespace redraft
