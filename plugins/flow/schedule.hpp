// The arithmetic of rectified flow. A latent at noise level sigma is (1 - sigma) picture + sigma
// noise, and its velocity is noise - picture.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>
#include <redraft/cxx/random.hpp>
#include <redraft/cxx/value.hpp>
#include <vector>

namespace flow {

/// One step of a sampler. The next latent is Gaussian about
/// `latent_gain` x latent + `velocity_gain` x velocity.
struct Step {
  double sigma;
  double span;  ///< How far the noise level falls.
  double latent_gain;
  double velocity_gain;
  double deviation;
  double diffusion;

  /// logp = peak_logp - precision x the mean squared distance from the mean.
  double peak_logp;
  double precision;

  /// Flow-GRPO's. With `noise` 0 this is Euler's step.
  static Step between(double sigma, double next_sigma, double noise) {
    const double dt = next_sigma - sigma;
    const double signal = 1 - (sigma < 1 ? sigma : next_sigma);  // Pure noise has none.
    const double diffusion = noise * std::sqrt(sigma / signal);
    const double drift = diffusion * diffusion / (2 * sigma);
    const double deviation = diffusion * std::sqrt(-dt);
    return {
        sigma,
        -dt,
        1 + drift * dt,
        dt * (1 + drift * (1 - sigma)),
        deviation,
        diffusion,
        -std::log(deviation * std::sqrt(2 * std::numbers::pi)),
        1 / (2 * deviation * deviation)};
  }

  /// Coefficient-preserving: it trades a part of the predicted noise for new noise of equal size.
  static Step preserving(double sigma, double next_sigma, double noise) {
    const double angle = noise * std::numbers::pi / 2;
    const double kept = next_sigma * std::cos(angle);
    const double deviation = next_sigma * std::sin(angle);
    return {
        sigma,
        sigma - next_sigma,
        1 - next_sigma + kept,
        kept * (1 - sigma) - (1 - next_sigma) * sigma,
        deviation,
        deviation,
        0,
        1};
  }
};

/// Multiplies the odds of a noise level by `shift`.
inline double shifted(double sigma, double shift) {
  return shift * sigma / (1 + (shift - 1) * sigma);
}

/// From pure noise to a picture, by a call's sampling options.
class Schedule {
 public:
  /// Outside training, each sample goes its own way.
  Schedule(const rd::Record& sampling, double shift, bool for_training = true)
      : steps_(sampling["steps"].integer()),
        shift_(shift),
        noise_(sampling["noise"].number()),
        source_noise_(sampling["source_noise"].number()),
        preserves_(sampling["sde"] == "cps"),
        has_window_(!sampling["window"].is_null()),
        for_training_(for_training) {
    const rd::Value& within = sampling["window_within"];
    within_ = within.is_null() ? steps_ - 1 : std::min(within.integer(), steps_ - 1);
    window_ = has_window_ ? std::min(sampling["window"].integer(), within_) : within_;
    level_range_ = has_window_ || !within.is_null() ? std::max<int64_t>(within_, 1) : steps_;
    if (preserves_ && noise_ > 1) {
      throw rd::bad_option(
          "noise", R"(with sde = "cps", noise is at most 1, which replaces all of it)");
    }
  }

  int64_t steps() const { return steps_; }
  double shift() const { return shift_; }
  double source_noise() const { return source_noise_; }
  bool preserves() const { return preserves_; }

  /// How many steps add noise. The last never does, as nothing would remove it.
  int64_t noisy_steps() const { return noise_ > 0 ? window_ : 0; }

  /// Whether a group goes one way until its first noisy step.
  bool shares_start() const { return for_training_ && has_window_ && noisy_steps() > 0; }

  int64_t first_noisy_step(uint64_t seed) const {
    return has_window_ ? static_cast<int64_t>(rd::derive(seed, "window") % (within_ - window_ + 1))
                       : 0;
  }

  /// How many noise levels DiffusionNFT trains a result at, and which.
  int64_t level_count() const { return has_window_ ? std::max<int64_t>(window_, 1) : level_range_; }
  std::vector<double> levels(uint64_t seed) const {
    std::vector<int64_t> indexes(level_range_);
    std::iota(indexes.begin(), indexes.end(), 0);
    std::ranges::sort(indexes, {}, [&](int64_t index) { return rd::derive(seed, index); });
    std::vector<double> sigmas(level_count());
    std::ranges::transform(
        indexes | std::views::take(sigmas.size()), sigmas.begin(), [&](int64_t index) {
          return sigma(index);
        });
    return sigmas;
  }

  Step step(int64_t index, int64_t first_noisy) const {
    const bool is_noisy = index >= first_noisy && index < first_noisy + noisy_steps();
    const auto make = is_noisy && preserves_ ? Step::preserving : Step::between;
    return make(sigma(index), sigma(index + 1), is_noisy ? noise_ : 0);
  }

 private:
  double sigma(int64_t index) const {
    const double left = static_cast<double>(steps_ - index) / static_cast<double>(steps_);
    return index == 0 ? 1 : shifted(left, shift_);
  }

  int64_t steps_;
  double shift_;
  double noise_;
  double source_noise_;
  bool preserves_;
  bool has_window_;
  bool for_training_;
  int64_t within_;
  int64_t level_range_;
  int64_t window_;
};

}  // namespace flow
