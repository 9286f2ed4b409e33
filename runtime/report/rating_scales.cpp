// Puts the sides of `redraft agree` on scales that can be compared.
#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "base/console.hpp"
#include "report/ratings.hpp"

namespace redraft {

namespace {

auto all_ratings(auto& side) {
  return side.items | std::views::values | std::views::join;
}

/// The side's scale when that is known, and otherwise its lowest and highest rating.
Interval range_of(const Ratings& side) {
  if (side.scale && !side.are_verdicts) {
    return *side.scale;
  }
  Interval range = empty_interval;
  for (const Value& rating : all_ratings(side)) {
    range = range.with({rating.number(), rating.number()});
  }
  return range;
}

bool is_zeros_and_ones(const Ratings& side) {
  return std::ranges::all_of(all_ratings(side), [](const Value& rating) {
    return rating.number() == 0 || rating.number() == 1;
  });
}

/// Whether `other` leaves the side's known scale, or else reaches twice as high and past 1.
bool overshoots(const Ratings& other, const Ratings& side) {
  const Interval theirs = range_of(other);
  const Interval ours = range_of(side);
  if (side.scale && !side.are_verdicts) {
    return theirs.low < ours.low || theirs.high > ours.high;
  }
  return theirs.high > 1 && theirs.high >= 2 * ours.high;
}

bool look_unlike(const Ratings& first, const Ratings& second) {
  return overshoots(first, second) || overshoots(second, first);
}

std::string ranges_text(const Ratings& first, const Ratings& second) {
  const Interval ours = range_of(first);
  const Interval theirs = range_of(second);
  return fmt::format(
      "A's ratings run from {:g} to {:g}, and B's from {:g} to {:g}",
      ours.low,
      ours.high,
      theirs.low,
      theirs.high);
}

void undo_percentages(Ratings& side) {
  constexpr double grain = 1e9;  // A 4 must come back as exactly 4, to equal a person's.
  side.scale = std::exchange(side.percent_of, {});
  for (Value& rating : all_ratings(side)) {
    const double own = std::lerp(side.scale->low, side.scale->high, rating.number() / 100);
    rating = std::round(own * grain) / grain;
  }
}

/// One threshold serves both sides only if they share a scale, or if one has verdicts. Those may
/// be spelled 0 and 1, though a side of only 1 may as well be a judge's worst scores.
void check_shared_threshold(Ratings& first, Ratings& second, double threshold) {
  for (Ratings* side : {&first, &second}) {
    const Interval range = range_of(*side);
    side->are_verdicts =
        side->are_verdicts || (is_zeros_and_ones(*side) && range.low == 0 && range.high <= 1);
  }
  if (!first.are_verdicts && !second.are_verdicts && look_unlike(first, second)) {
    throw UsageError(
        {fmt::format("--threshold {:g}", threshold)},
        ranges_text(first, second) + "; give --threshold twice, with one for each side");
  }
}

void apply_threshold(Ratings& side, double threshold) {
  if (side.scale && (threshold < side.scale->low || threshold > side.scale->high)) {
    throw UsageError(
        {side.source},
        fmt::format(
            "--threshold is on the judge's own scale, {:g} to {:g}, but is {:g}",
            side.scale->low,
            side.scale->high,
            threshold));
  }
  for (Value& rating : all_ratings(side)) {
    rating = rating.number() >= threshold ? 1.0 : 0.0;
  }
  side.are_verdicts = true;
  side.threshold = threshold;
  if (const Interval range = range_of(side); range.low == range.high) {
    console::warn(
        fmt::format(
            "with --threshold {:g}, every rating of {} counts as {:g}",
            threshold,
            side.source,
            range.low));
  }
}

}  // namespace

void align_scales(std::vector<Ratings>& sides, const std::vector<double>& thresholds) {
  const auto is_in_percent = [](const Ratings& side) { return side.percent_of.has_value(); };
  if (thresholds.empty() && std::ranges::all_of(sides, is_in_percent)) {
    return;
  }
  for (Ratings& side : sides) {
    if (side.percent_of) {
      undo_percentages(side);
    }
    if (side.are_labels && !thresholds.empty()) {
      throw UsageError(
          {side.source},
          fmt::format(
              "--threshold is for numbers, but its ratings are labels such as '{}'",
              all_ratings(side).front().text()));
    }
  }
  if (thresholds.size() == 1 && sides.size() == 2) {
    check_shared_threshold(sides.front(), sides.back(), thresholds.front());
  }
  for (size_t i = 0; i < sides.size() && !thresholds.empty(); ++i) {
    if (!sides[i].are_verdicts) {
      apply_threshold(sides[i], thresholds[std::min(i, thresholds.size() - 1)]);
    }
  }
}

bool can_be_equal(const Ratings& first, const Ratings& second) {
  return first.are_verdicts == second.are_verdicts ||
         (is_zeros_and_ones(first) && is_zeros_and_ones(second));
}

void warn_of_unlike_scales(const Ratings& first, const Ratings& second) {
  if (!can_be_equal(first, second)) {
    console::warn(
        "one side has verdicts and the other has scores, so they are only ranked and correlated; "
        "for the other figures, say with --threshold from which score up a rating is a yes");
  } else if (!first.are_labels && look_unlike(first, second)) {
    console::warn(
        ranges_text(first, second) +
        "; if their scales differ, only pearson and spearman mean anything, unless each side has "
        "a --threshold");
  }
}

}  // namespace redraft
