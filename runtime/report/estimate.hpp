// Means with their 95% intervals.
#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "base/value.hpp"

namespace redraft {

struct Interval {
  double low;
  double high;

  bool holds(Interval other) const { return low <= other.low && other.high <= high; }
  Interval with(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
  Value to_value() const { return List{low, high}; }
};

/// From [low, high]. Nothing for any value that is no list.
std::optional<Interval> to_interval(const Value& ends);

/// The normal distribution's 97.5th percentile.
constexpr double normal_quantile = 1.959963984540054;

/// Holds nothing, and so adds nothing to another.
constexpr Interval empty_interval{HUGE_VAL, -HUGE_VAL};

/// The means that `missing` more scores on `scale` could give, beside `count` that add up to `sum`.
Interval possible_means(double sum, double count, double missing, Interval scale);

/// Cut off at the ends of `scale`. Nothing without a degree of `freedom` or a finite `variance`.
std::optional<Interval> student_interval(
    double mean, double variance, int64_t freedom, std::optional<Interval> scale);

/// `count` scores that add up to `sum`.
struct Total {
  double sum = 0;
  double count = 0;

  void operator+=(Total other) { *this = {sum + other.sum, count + other.count}; }
  double mean() const { return sum / count; }

  /// How far a part of these scores moves their mean.
  double influence_of(Total part) const { return (part.sum - mean() * part.count) / count; }
};

/// Pools scores item by item, in constant memory. The scores of one item are not independent, so
/// the item is the unit of the interval.
class Pool {
 public:
  /// An item with `count` scores that add up to `sum`.
  void add(double sum, double count = 1);
  Pool& operator+=(const Pool& other);

  int64_t items() const { return items_; }
  double sum() const { return sum_; }
  double count() const { return count_; }
  Interval extent() const { return extent_; }  ///< Of the items' own means.
  double mean() const { return sum_ / count_; }
  double variance_of_mean() const;

  /// Whether each item has one score, and that is an end of `scale`.
  bool is_at_ends_of(Interval scale) const;

  /// Wilson's when the scores are at the ends of their `scale`. Otherwise Student's, which needs
  /// two items, and is cut off at those ends.
  std::optional<Interval> interval(std::optional<Interval> scale = {}) const;

 private:
  void note(double score);

  int64_t items_ = 0;
  bool one_score_each_ = true;
  std::set<double> scores_;  // Up to three: enough to tell whether there are only two.
  Interval extent_ = empty_interval;
  double sum_ = 0;
  double count_ = 0;
  double sum_squares_ = 0;
  double count_squares_ = 0;
  double products_ = 0;
};

/// One metric. With several classes, its mean is the mean of theirs: a macro average.
struct Estimate {
  /// The items of a class that failed, and the scores that a metric's `on_failure` gave them.
  struct Failed {
    int64_t items = 0;
    Pool scores;
  };

  std::map<std::string, Pool> classes;
  std::map<std::string, Failed> failed;

  /// By cluster, and then by class. If there are any, they are the units of the interval.
  std::map<std::string, std::map<std::string, Total>> clusters;

  /// One item. Either all have a `cluster`, or none has.
  void add(const std::string& macro_class, Total scores, const std::string& cluster);
  Estimate& operator+=(const Estimate& other);

  /// The classes as one.
  Pool pooled() const;

  /// Null when the items all score alike, which tells nothing of their spread. With no `scale` to
  /// cut it off at, also when it passes `limits`, which by default are the extent of the scores.
  std::optional<Interval> interval(
      std::optional<Interval> scale, std::optional<Interval> limits = {}) const;

  /// From the mean with every failed item at the bottom of the scale, to that with each at the top.
  Interval range(Interval scale) const;

  /// {mean, n, failed, interval}, with null for what cannot be estimated. When some items failed
  /// and others did not, also their `range`; and the count of `clusters`, if there are any.
  Record to_record(std::optional<Interval> scale = {}, std::optional<Interval> limits = {}) const;

 private:
  double mean() const;
  double clustered_variance() const;
};

}  // namespace redraft
