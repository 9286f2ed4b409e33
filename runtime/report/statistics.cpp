#include "report/statistics.hpp"

#include <cmath>
#include <numeric>
#include <redraft/cxx/random.hpp>

namespace redraft {

namespace {

/// The distances from the mean, scaled to a length of 1; empty when the values are all equal.
std::vector<double> unit_deviations(std::span<const double> values) {
  if (std::ranges::adjacent_find(values, std::not_equal_to()) == values.end()) {
    return {};
  }
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  std::vector<double> deviations;
  double length = 0;
  for (const double value : values) {
    deviations.push_back(value - mean);
    length = std::hypot(length, value - mean);
  }
  for (double& deviation : deviations) {
    deviation /= length;
  }
  return deviations;
}

std::vector<double> mean_ranks(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  for (const double value : values) {
    const auto equals = std::ranges::equal_range(sorted, value);
    const auto below = static_cast<double>(equals.begin() - sorted.begin());
    ranks.push_back(below + static_cast<double>(equals.size() + 1) / 2);
  }
  return ranks;
}

/// The variance of atanh(r) is `inflation` / (n - 3).
Interval fisher_interval(double r, int64_t n, double inflation) {
  const double deviation = std::sqrt(inflation / static_cast<double>(n - 3));
  const double half = normal_quantile * deviation;
  return {std::tanh(std::atanh(r) - half), std::tanh(std::atanh(r) + half)};
}

/// Some ratings, as the count of each value. An index is a value's place among the distinct ones.
struct Tally {
  double size = 0;
  std::vector<std::pair<size_t, double>> counts;

  /// The ordered pairs that differ.
  double unequal_pairs() const {
    double pairs = size * size;
    for (const auto& [index, count] : counts) {
      pairs -= count * count;
    }
    return pairs;
  }

  /// The sum of squared distances from their mean, with each value at its place.
  double squares(const std::vector<double>& places) const {
    const double origin = places[counts.front().first];  // So that equal values give exactly 0.
    double mean = 0;
    for (const auto& [index, count] : counts) {
      mean += count * (places[index] - origin) / size;
    }
    double sum = 0;
    for (const auto& [index, count] : counts) {
      const double distance = places[index] - origin - mean;
      sum += count * distance * distance;
    }
    return sum;
  }
};

/// A sample of the items. Those with the same ratings are of one kind, and a scale of five points
/// has few kinds, so a term is worked out for each kind and not for each item.
class RatedSample {
 public:
  /// It starts with each item once.
  explicit RatedSample(const Units& units) : weights_(units.size(), 1) {
    for (const std::vector<double>& unit : units) {
      values_.insert(values_.end(), unit.begin(), unit.end());
    }
    std::ranges::sort(values_);
    values_.erase(std::ranges::unique(values_).begin(), values_.end());

    std::map<std::map<size_t, double>, size_t> known;
    for (const std::vector<double>& unit : units) {
      std::map<size_t, double> counts;
      for (const double value : unit) {
        ++counts[std::ranges::lower_bound(values_, value) - values_.begin()];
      }
      const auto [kind, is_new] = known.try_emplace(counts, kinds_.size());
      if (is_new) {
        kinds_.push_back({static_cast<double>(unit.size()), {counts.begin(), counts.end()}});
      }
      kind_of_.push_back(kind->second);
    }
    pool();
  }

  /// As many items, with replacement.
  void draw(rd::Random& random) {
    std::ranges::fill(weights_, 0);
    for (size_t drawn = 0; drawn < weights_.size(); ++drawn) {
      ++weights_[random.below(weights_.size())];
    }
    pool();
  }

  double measure(Reliability which) const {
    const auto items = static_cast<double>(weights_.size());
    switch (which) {
      case Reliability::accuracy:
        return sum_of([](const Tally& item) {
                 return 1 - item.unequal_pairs() / (item.size * (item.size - 1));
               }) /
               items;
      case Reliability::alpha_nominal:
        return alpha([](const Tally& tally) { return tally.unequal_pairs(); });
      case Reliability::spread:
        return std::pow(
            sum_of([&](const Tally& item) { return item.squares(values_); }) / (all_.size - items),
            0.5);
      default:
        const std::vector<double> places = which == Reliability::alpha_ordinal ? ranks() : values_;
        return alpha([&](const Tally& tally) { return 2 * tally.size * tally.squares(places); });
    }
  }

 private:
  void pool() {
    kind_weights_.assign(kinds_.size(), 0);
    for (size_t item = 0; item < weights_.size(); ++item) {
      kind_weights_[kind_of_[item]] += weights_[item];
    }
    std::vector<double> totals(values_.size());
    for (size_t kind = 0; kind < kinds_.size(); ++kind) {
      for (const auto& [index, count] : kinds_[kind].counts) {
        totals[index] += kind_weights_[kind] * count;
      }
    }
    all_ = {};
    for (size_t index = 0; index < totals.size(); ++index) {
      if (totals[index] > 0) {
        all_.size += totals[index];
        all_.counts.emplace_back(index, totals[index]);
      }
    }
  }

  /// The ordinal distance of two values is the difference of their mean ranks.
  std::vector<double> ranks() const {
    std::vector<double> places(values_.size());
    double below = 0;
    for (const auto& [index, count] : all_.counts) {
      places[index] = below + count / 2;
      below += count;
    }
    return places;
  }

  double sum_of(const auto& term) const {
    std::vector<double> terms(kinds_.size());
    for (size_t kind = 0; kind < kinds_.size(); ++kind) {
      terms[kind] = kind_weights_[kind] > 0 ? term(kinds_[kind]) : 0;
    }
    double sum = 0;
    for (size_t item = 0; item < weights_.size(); ++item) {
      sum += weights_[item] * terms[kind_of_[item]];
    }
    return sum;
  }

  /// 1 less the ratio of the disagreement within items to that among all their ratings.
  double alpha(const auto& distances) const {
    const auto disagreement = [&](const Tally& tally) {
      return distances(tally) / (tally.size - 1);
    };
    return 1 - sum_of(disagreement) / disagreement(all_);
  }

  std::vector<double> values_;
  std::vector<Tally> kinds_;
  std::vector<size_t> kind_of_;
  std::vector<int> weights_;  ///< How many times each item is in the sample.
  std::vector<int> kind_weights_;
  Tally all_;
};

/// A figure that is not finite takes no part.
std::optional<Interval> percentile_interval(std::vector<double> figures) {
  constexpr double tail = 0.025;
  std::erase_if(figures, [](double figure) { return !std::isfinite(figure); });
  if (figures.empty()) {
    return std::nullopt;
  }
  std::ranges::sort(figures);
  const auto outside = static_cast<size_t>(tail * static_cast<double>(figures.size()));
  return Interval{figures[outside], figures[figures.size() - 1 - outside]};
}

}  // namespace

Statistic pearson(std::span<const double> x, std::span<const double> y) {
  Statistic correlation{.n = std::ssize(x)};
  const std::vector<double> dx = unit_deviations(x);
  const std::vector<double> dy = unit_deviations(y);
  if (dx.empty() || dy.empty()) {
    return correlation;
  }
  const double r = std::clamp(std::inner_product(dx.begin(), dx.end(), dy.begin(), 0.0), -1.0, 1.0);
  correlation.value = r;
  if (correlation.n > 3) {
    correlation.interval = fisher_interval(r, correlation.n, 1);
  }
  return correlation;
}

Statistic spearman(std::span<const double> x, std::span<const double> y) {
  Statistic correlation = pearson(mean_ranks(x), mean_ranks(y));
  if (correlation.value && correlation.interval) {
    const double r = *correlation.value;
    correlation.interval = fisher_interval(r, correlation.n, 1 + r * r / 2);
  }
  return correlation;
}

std::vector<Statistic> reliability(const Units& units, std::span<const Reliability> measures) {
  constexpr int resamples = 2000;
  std::vector<Statistic> statistics(measures.size(), {.n = std::ssize(units)});
  RatedSample sample(units);
  std::map<size_t, std::vector<double>> drawn;  // For each measure that is defined.
  for (size_t i = 0; i < measures.size() && !units.empty(); ++i) {
    if (const double value = sample.measure(measures[i]); std::isfinite(value)) {
      statistics[i].value = value;
      drawn.try_emplace(i);
    }
  }
  rd::Random random(0);
  for (int resample = 0; resample < resamples && units.size() > 1; ++resample) {
    sample.draw(random);
    for (auto& [i, figures] : drawn) {
      figures.push_back(sample.measure(measures[i]));
    }
  }
  for (auto& [i, figures] : drawn) {
    statistics[i].interval = percentile_interval(std::move(figures));
  }
  return statistics;
}

}  // namespace redraft
