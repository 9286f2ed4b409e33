// What people or a judge made of each item, from a table or from a run.
#pragma once

#include <map>
#include <set>

#include "catalog/catalog.hpp"
#include "report/estimate.hpp"
#include "stages/score/pairing.hpp"

namespace redraft {

/// By id: reals, or else all texts.
using RatedItems = std::map<std::string, List>;

struct Ratings {
  std::string source;
  std::string score;
  RatedItems items;
  bool are_labels = false;
  bool are_verdicts = false;           ///< Each is a yes or a no, as 1 or 0.
  std::set<std::string> failed;        ///< The ids that a failure left with no rating.
  std::set<std::string> unrated;       ///< Those that have none for another reason.
  std::optional<Interval> percent_of;  ///< The metric's, while the ratings are percentages.
  std::optional<Interval> scale;       ///< The same, once that was undone.
  std::optional<double> threshold;     ///< The one that made them verdicts.
  bool is_pooled = false;  ///< The metric has several ports, so an item's rating is their mean.
  bool is_run = false;

  /// Each id, with or without a rating, in the order of the source; and that item's content.
  std::vector<std::string> ids;
  std::vector<ItemContent> contents;

  /// For each field of `by` that this side has, its value beside each rating of `items`.
  std::map<std::string, RatedItems> labels;
};

struct RatingsRequest {
  std::string source;                ///< A table's file, RUN or RUN:STAGE.
  std::optional<std::string> score;  ///< A metric, a port, or columns with commas between.
  std::optional<std::string> id;     ///< A column, or a field of a run's items.
  std::vector<std::string> by;       ///< Likewise.
  std::vector<std::string> options;  ///< Of files/table, as KEY=VALUE.
  std::set<std::string> by_pixels;   ///< The digests of a run's pictures: see ByPixels.

  bool is_run() const;
};

/// Throws a UsageError.
Ratings read_ratings(const RatingsRequest& request, const Catalog& catalog);

/// The finite number that the whole text spells.
std::optional<double> parse_number(std::string_view text);

/// Undoes `percent_of`, unless every side has one and there is no threshold. Then each side's
/// scores become 1 from its threshold up, and otherwise 0. `thresholds` has none, one for all the
/// sides, or one for each. Throws a UsageError for one that cannot be meant for a side.
void align_scales(std::vector<Ratings>& sides, const std::vector<double>& thresholds);

/// False when one side has verdicts and the other has scores, so that they can only correlate.
bool can_be_equal(const Ratings& first, const Ratings& second);

void warn_of_unlike_scales(const Ratings& first, const Ratings& second);

}  // namespace redraft
