#include "report/estimate.hpp"

#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <ranges>

namespace redraft {

namespace {

constexpr double upper_quantile = 0.975;

Interval wilson(double share, double n) {
  const double z2 = normal_quantile * normal_quantile;
  const double centre = (share + z2 / (2 * n)) / (1 + z2 / n);
  const double half = std::sqrt(z2 * (share * (1 - share) / n + z2 / (4 * n * n))) / (1 + z2 / n);
  return {share == 0 ? 0 : centre - half, share == 1 ? 1 : centre + half};
}

/// The method of variance estimates recovery (Zou and Donner, 2008): the distances from each
/// class's mean to the ends of its own interval add in quadrature.
Interval mover(double mean, const std::map<std::string, Pool>& classes, Interval scale) {
  double below = 0;
  double above = 0;
  for (const auto& [name, pool] : classes) {
    const Interval own = pool.interval(scale).value();
    below = std::hypot(below, pool.mean() - own.low);
    above = std::hypot(above, own.high - pool.mean());
  }
  const auto count = static_cast<double>(classes.size());
  return {std::max(mean - below / count, scale.low), std::min(mean + above / count, scale.high)};
}

bool is_rounding(double distance, Interval extent) {
  constexpr double rounding = 1e-12;
  return distance <= rounding * std::max(std::abs(extent.low), std::abs(extent.high));
}

bool is_uniform(const Pool& pool) {
  return is_rounding(pool.extent().high - pool.extent().low, pool.extent());
}

}  // namespace

std::optional<Interval> to_interval(const Value& ends) {
  if (ends.kind() != RD_LIST) {
    return std::nullopt;
  }
  return Interval{ends.list().at(0).number(), ends.list().at(1).number()};
}

std::optional<Interval> student_interval(
    double mean, double variance, int64_t freedom, std::optional<Interval> scale) {
  if (freedom < 1 || !std::isfinite(variance)) {
    return std::nullopt;
  }
  const boost::math::students_t distribution(static_cast<double>(freedom));
  const double half = boost::math::quantile(distribution, upper_quantile) * std::sqrt(variance);
  const Interval whole{mean - half, mean + half};
  if (!scale || mean < scale->low || mean > scale->high) {
    return whole;
  }
  return Interval{std::max(whole.low, scale->low), std::min(whole.high, scale->high)};
}

Interval possible_means(double sum, double count, double missing, Interval scale) {
  const double all = count + missing;
  return {(sum + missing * scale.low) / all, (sum + missing * scale.high) / all};
}

void Pool::note(double score) {
  if (scores_.size() < 3) {
    scores_.insert(score);
  }
}

void Pool::add(double sum, double count) {
  ++items_;
  one_score_each_ = one_score_each_ && count == 1;
  note(sum);
  extent_ = extent_.with({sum / count, sum / count});
  sum_ += sum;
  count_ += count;
  sum_squares_ += sum * sum;
  count_squares_ += count * count;
  products_ += sum * count;
}

Pool& Pool::operator+=(const Pool& other) {
  items_ += other.items_;
  one_score_each_ = one_score_each_ && other.one_score_each_;
  for (const double score : other.scores_) {
    note(score);
  }
  extent_ = extent_.with(other.extent_);
  sum_ += other.sum_;
  count_ += other.count_;
  sum_squares_ += other.sum_squares_;
  count_squares_ += other.count_squares_;
  products_ += other.products_;
  return *this;
}

double Pool::variance_of_mean() const {
  if (items_ < 2) {
    return NAN;
  }
  // The sum over items of (sum - mean count)^2.
  const double residuals = sum_squares_ - 2 * mean() * products_ + mean() * mean() * count_squares_;
  const auto n = static_cast<double>(items_);
  return n / (n - 1) * std::max(residuals, 0.0) / (count_ * count_);
}

bool Pool::is_at_ends_of(Interval scale) const {
  const auto is_an_end = [&](double score) { return score == scale.low || score == scale.high; };
  return one_score_each_ && std::ranges::all_of(scores_, is_an_end);
}

std::optional<Interval> Pool::interval(std::optional<Interval> scale) const {
  if (items_ == 0 || !scale || !is_at_ends_of(*scale)) {
    return student_interval(mean(), variance_of_mean(), items_ - 1, scale);
  }
  const Interval shares = wilson((mean() - scale->low) / (scale->high - scale->low), count_);
  return Interval{
      std::lerp(scale->low, scale->high, shares.low),
      std::lerp(scale->low, scale->high, shares.high)};
}

void Estimate::add(const std::string& macro_class, Total scores, const std::string& cluster) {
  classes[macro_class].add(scores.sum, scores.count);
  if (!cluster.empty()) {
    clusters[cluster][macro_class] += scores;
  }
}

Estimate& Estimate::operator+=(const Estimate& other) {
  for (const auto& [cluster, totals] : other.clusters) {
    for (const auto& [name, total] : totals) {
      clusters[cluster][name] += total;
    }
  }
  for (const auto& [name, pool] : other.classes) {
    classes[name] += pool;
  }
  for (const auto& [name, theirs] : other.failed) {
    failed[name].items += theirs.items;
    failed[name].scores += theirs.scores;
  }
  return *this;
}

Pool Estimate::pooled() const {
  Pool all;
  for (const auto& [name, pool] : classes) {
    all += pool;
  }
  return all;
}

double Estimate::mean() const {
  double mean = 0;
  for (const auto& [name, pool] : classes) {
    mean += pool.mean() / static_cast<double>(classes.size());
  }
  return mean;
}

/// The cluster-robust variance (CR1) in a regression of the scores on their classes. NaN when a
/// class lies within one cluster, which tells nothing of its spread.
double Estimate::clustered_variance() const {
  const auto class_count = static_cast<double>(classes.size());
  std::map<std::string, int64_t> clusters_of_class;
  double squares = 0;
  for (const auto& [cluster, totals] : clusters) {
    double influence = 0;
    for (const auto& [name, total] : totals) {
      const Pool& pool = classes.at(name);
      influence += Total{pool.sum(), pool.count()}.influence_of(total) / class_count;
      ++clusters_of_class[name];
    }
    squares += influence * influence;
  }
  if (std::ranges::min(clusters_of_class | std::views::values) < 2) {
    return NAN;
  }
  const auto count = static_cast<double>(clusters.size());
  const auto items = static_cast<double>(pooled().items());
  return count / (count - 1) * (items - 1) / (items - class_count) * squares;
}

std::optional<Interval> Estimate::interval(
    std::optional<Interval> scale, std::optional<Interval> limits) const {
  const Pool all = pooled();
  if (scale && !classes.empty() && clusters.empty() && all.is_at_ends_of(*scale)) {
    return classes.size() == 1 ? all.interval(scale) : mover(mean(), classes, *scale);
  }
  if (std::ranges::all_of(classes | std::views::values, is_uniform)) {
    return std::nullopt;
  }
  const auto count = static_cast<double>(classes.size());
  double variance = 0;
  for (const auto& [name, pool] : classes) {
    variance += pool.variance_of_mean() / (count * count);
  }
  int64_t freedom = all.items() - std::ssize(classes);
  if (!clusters.empty()) {
    variance = clustered_variance();
    freedom = std::ssize(clusters) - 1;
    if (is_rounding(std::sqrt(variance), all.extent())) {
      return std::nullopt;
    }
  }
  const auto found = student_interval(mean(), variance, freedom, scale);
  return found && (scale || limits.value_or(all.extent()).holds(*found)) ? found : std::nullopt;
}

/// A failed item is taken to have as many scores as the others have on average.
Interval Estimate::range(Interval scale) const {
  const Pool all = pooled();
  const double scores_each = all.count() / static_cast<double>(all.items());
  Estimate whole = *this;
  for (const auto& [name, items] : failed) {
    whole.classes.try_emplace(name);
  }
  const auto count = static_cast<double>(whole.classes.size());
  Interval range{0, 0};
  for (const auto& [name, pool] : whole.classes) {
    const auto& [items, given] = whole.failed[name];
    const Interval own = possible_means(
        pool.sum() - given.sum(),
        pool.count() - given.count(),
        static_cast<double>(items) * scores_each,
        scale);
    range = {range.low + own.low / count, range.high + own.high / count};
  }
  return range;
}

Record Estimate::to_record(std::optional<Interval> scale, std::optional<Interval> limits) const {
  const Pool all = pooled();
  if (scale) {
    scale = scale->with(all.extent());  // A stage's `lowest` may lie below it.
  }
  int64_t failures = 0;
  for (const auto& [name, own] : failed) {
    failures += own.items;
  }
  const std::optional<Interval> ends = interval(scale, limits);
  Record record{
      {"mean", all.items() > 0 ? Value(mean()) : Value()},
      {"n", all.items()},
      {"failed", failures},
      {"interval", ends ? ends->to_value() : Value()}};
  if (failures > 0 && all.items() > 0) {
    record.set("range", scale ? range(*scale).to_value() : Value());
  }
  if (!clusters.empty()) {
    record.set("clusters", clusters.size());
  }
  return record;
}

}  // namespace redraft
