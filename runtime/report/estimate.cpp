#include "report/estimate.hpp"

#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace redraft {

namespace {

constexpr double upper_quantile = 0.975;
constexpr double normal_quantile = 1.959963984540054;

Interval wilson(double share, double n) {
  const double z2 = normal_quantile * normal_quantile;
  const double centre = (share + z2 / (2 * n)) / (1 + z2 / n);
  const double half = std::sqrt(z2 * (share * (1 - share) / n + z2 / (4 * n * n))) / (1 + z2 / n);
  return {share == 0 ? 0 : centre - half, share == 1 ? 1 : centre + half};
}

std::optional<Interval> student(double mean, double variance, int64_t freedom) {
  if (freedom < 1 || !std::isfinite(variance)) {
    return std::nullopt;
  }
  const boost::math::students_t distribution(static_cast<double>(freedom));
  const double half = boost::math::quantile(distribution, upper_quantile) * std::sqrt(variance);
  return Interval{mean - half, mean + half};
}

}  // namespace

void Pool::add(double sum, double count) {
  ++items_;
  binary_ = binary_ && count == 1 && (sum == 0 || sum == 1);
  sum_ += sum;
  count_ += count;
  sum_squares_ += sum * sum;
  count_squares_ += count * count;
  products_ += sum * count;
}

Pool& Pool::operator+=(const Pool& other) {
  items_ += other.items_;
  binary_ = binary_ && other.binary_;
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

std::optional<Interval> Pool::interval() const {
  if (items_ > 0 && binary_) {
    return wilson(mean(), count_);
  }
  return student(mean(), variance_of_mean(), items_ - 1);
}

Estimate& Estimate::operator+=(const Estimate& other) {
  for (const auto& [name, pool] : other.classes) {
    classes[name] += pool;
  }
  failed += other.failed;
  return *this;
}

Record Estimate::to_record() const {
  const auto count = static_cast<double>(classes.size());
  double mean = 0;
  double variance = 0;
  int64_t n = 0;
  for (const auto& [name, pool] : classes) {
    mean += pool.mean() / count;
    variance += pool.variance_of_mean() / (count * count);
    n += pool.items();
  }
  const std::optional<Interval> interval = classes.size() == 1
                                               ? classes.begin()->second.interval()
                                               : student(mean, variance, n - std::ssize(classes));
  return {
      {"mean", n > 0 ? Value(mean) : Value()},
      {"n", n},
      {"failed", failed},
      {"interval", interval ? List{interval->low, interval->high} : Value()}};
}

}  // namespace redraft
