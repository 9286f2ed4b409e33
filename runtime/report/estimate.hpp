// Means with their 95% intervals.
#pragma once

#include <map>
#include <optional>

#include "values/value.hpp"

namespace redraft {

struct Interval {
  double low;
  double high;
};

/// Pools scores item by item, in constant memory. The scores of one item are not independent, so
/// the item is the unit of the interval.
class Pool {
 public:
  /// An item with `count` scores that add up to `sum`.
  void add(double sum, double count = 1);
  Pool& operator+=(const Pool& other);

  int64_t items() const { return items_; }
  double mean() const { return sum_ / count_; }
  double variance_of_mean() const;

  /// Wilson's when each item has one score of 0 or 1, and otherwise Student's, which needs two.
  std::optional<Interval> interval() const;

 private:
  int64_t items_ = 0;
  bool binary_ = true;
  double sum_ = 0;
  double count_ = 0;
  double sum_squares_ = 0;
  double count_squares_ = 0;
  double products_ = 0;
};

/// One metric. With several classes, its mean is the mean of theirs: a macro average.
struct Estimate {
  std::map<std::string, Pool> classes;
  int64_t failed = 0;

  Estimate& operator+=(const Estimate& other);

  /// {mean, n, failed, interval}, with null for what cannot be estimated.
  Record to_record() const;
};

}  // namespace redraft
