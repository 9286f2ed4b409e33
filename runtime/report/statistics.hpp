// How far paired values correlate, and how far the ratings of the same items agree.
#pragma once

#include <span>

#include "report/estimate.hpp"

namespace redraft {

struct Statistic {
  std::optional<double> value;       ///< Nothing when it is not defined.
  int64_t n = 0;                     ///< The items behind it.
  std::optional<Interval> interval;  ///< 95%.
};

/// The interval is Fisher's, and needs four pairs. The sides are finite, and of one length.
Statistic pearson(std::span<const double> x, std::span<const double> y);

/// Pearson's of the ranks, where equal values share their mean rank. The interval is Fisher's with
/// Bonett and Wright's variance.
Statistic spearman(std::span<const double> x, std::span<const double> y);

/// The ratings that each item got: at least two. No figure depends on who gave which.
using Units = std::vector<std::vector<double>>;

enum class Reliability {
  accuracy,       ///< The share of an item's pairs of ratings that are equal, averaged over items.
  alpha_nominal,  ///< Krippendorff's, as are the next two.
  alpha_ordinal,
  alpha_interval,
  spread  ///< The standard deviation within an item, pooled over the items.
};

/// One for each of `measures`. Intervals are the percentile bootstrap over items, with a fixed
/// seed.
std::vector<Statistic> reliability(const Units& units, std::span<const Reliability> measures);

}  // namespace redraft
