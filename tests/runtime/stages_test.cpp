#include <catch2/catch_approx.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>
#include <set>

#include "config/toml.hpp"
#include "stages/train/data_order.hpp"
#include "stages/train/objective.hpp"
#include "stages/train/optimizer.hpp"
#include "support/property.hpp"

using namespace redraft;
using Catch::Approx;

namespace {

using Catch::Matchers::WithinAbs;

struct Weighed {
  LossTerms terms;
  float logp_weight = 0;
  float kl_weight = 0;
};

/// One step whose probability has changed by `ratio` since it was sampled.
Weighed weigh(
    const ClippedObjective& objective, double advantage, double ratio, const float* kl = nullptr) {
  const std::array sampled{-1.0};
  const auto logp = static_cast<float>(-1 + std::log(ratio));
  Weighed result;
  result.terms = objective.weigh(
      advantage,
      {sampled},
      {sizeof(rd_steps), 1, &logp, kl, &result.logp_weight, &result.kl_weight});
  return result;
}

}  // namespace

TEST_CASE("clipping has its own bound on each side") {
  const ClippedObjective dapo{.clip_low = 0.2, .clip_high = 0.28};
  struct Case {
    double advantage, ratio, loss, weight;
  };
  for (const Case& expected : {
           Case{2, 1.25, -2.5, -2.5},  // Past 1.2, but within the high bound.
           Case{2, 1.5, -2.56, 0},     // 2 x 1.28.
           Case{2, 0.5, -1, -1},       // A fall is never clipped when the advantage is positive,
           Case{-2, 1.5, 3, 3},        // nor a rise when it is negative.
           Case{-2, 0.75, 1.6, 0},     // 2 x 0.8.
       }) {
    const Weighed result = weigh(dapo, expected.advantage, expected.ratio);
    CHECK(result.terms.loss == Approx(expected.loss));
    CHECK(result.logp_weight == Approx(expected.weight));
    CHECK(result.terms.clipped == (expected.weight == 0 ? 1 : 0));
  }
}

// The figures are from GRPOTrainer._compute_loss of TRL 1.20, in float64. Its `delta` is the dual
// clip, and its token_truncate mode the importance weights.
TEST_CASE("each objective has TRL's loss and gradient") {
  struct Reply {
    double advantage;
    std::vector<float> logp;
    std::vector<double> own, sampled;
  };
  const std::array replies{
      Reply{1.5, {-0.5, -2, -1.25}, {-1, -1.875, -1}, {-2, -1.75, -1}},
      Reply{-1, {-0.25, -3}, {-2, -2.5}, {-1.75, -2.625}},
      Reply{-0.5, {-1, -0.75, -2.5}, {-0.875, -0.875, -2.375}, {-1, -0.75, -2.375}}};
  struct Case {
    const char* keys;
    double loss;
    std::vector<double> gradient;
  };
  for (const Case& expected : {
           Case{
               "importance_limit = 2",
               0.1116317,
               {0, -0.1460251, -0.1460251, 0.5602111, 0, 0.0625, 0.0625, 0.05515606}},
           Case{
               "importance_limit = 100\nclip.dual = 3",
               -0.3181425,
               {0, -0.1460251, -0.1460251, 0, 0, 0.0625, 0.0625, 0.05515606}},
           Case{"objective = 'gspo'", 0.2891653, {0, 0, 0, 0.3113743, 0.3113743, 0, 0, 0}},
           Case{
               "objective = 'gspo'\nclip = { low = 0.2, high = 0.2 }\nimportance_limit = 2",
               0.0814163,
               {-0.2248714,
                -0.2248714,
                -0.2248714,
                0.297666,
                0.297666,
                0.05356621,
                0.05356621,
                0.05356621}},
           Case{
               "objective = 'cispo'\nimportance_limit = 2",
               0.1570307,
               {-0.6182705,
                -0.1460251,
                -0.1460251,
                0.4867505,
                0.08591116,
                0.0625,
                0.0625,
                0.05515606}},
       }) {
    const auto objective = ClippedObjective::parse(parse_toml(expected.keys, "a stage"));
    double loss = 0;
    double divisor = 0;
    std::vector<float> gradient;
    for (const auto& [advantage, logp, own, sampled] : replies) {
      std::vector<float> weights(logp.size());
      const rd_steps steps{sizeof(rd_steps), logp.size(), logp.data(), nullptr, weights.data()};
      loss += objective.weigh(advantage, {sampled, own}, steps).loss;
      divisor += objective.reduction.divisor(logp.size());
      gradient.insert(gradient.end(), weights.begin(), weights.end());
    }
    INFO(expected.keys);
    CHECK(loss / divisor == Approx(expected.loss).epsilon(0).margin(1e-6));
    for (size_t i = 0; i < gradient.size(); ++i) {
      CHECK(gradient[i] / divisor == Approx(expected.gradient.at(i)).epsilon(0).margin(1e-6));
    }
  }
}

TEST_CASE("GRPO-Guard scales the log of a ratio by the deviation, and the loss by the span") {
  const auto guard =
      ClippedObjective::parse(parse_toml("objective = 'guard'\nclip = { high = 0.1 }", "a stage"));
  const std::array sampled{-1.0, -1.0};
  const std::array deviations{0.5, 2.0};
  const std::array spans{0.25, 0.5};
  const std::array logp{-0.9F, -0.9F};
  std::array<float, 2> weights{};
  const LossTerms terms = guard.weigh(
      1,
      {.sampled = sampled, .deviations = deviations, .spans = spans},
      {sizeof(rd_steps), 2, logp.data(), nullptr, weights.data()});
  CHECK_THAT(terms.loss, WithinAbs(-std::exp(0.05) / 0.25 - 1.1 / 0.5, 1e-6));
  CHECK_THAT(weights[0], WithinAbs(-std::exp(0.05) * 0.5 / 0.25, 1e-6));
  CHECK(weights[1] == 0);
}

TEST_CASE("DiffusionNFT mixes the two errors by the advantage, and lags by its schedule") {
  const auto nft = ClippedObjective::parse(parse_toml("objective = 'nft'", "a stage"));
  const std::array logp{-0.4F, -0.9F, -0.2F, -0.1F};
  std::array<float, 4> weights{};
  const rd_steps steps{sizeof(rd_steps), 4, logp.data(), nullptr, weights.data()};
  // An advantage of 2 counts as 0.7 good. The mean is over two noise levels.
  CHECK_THAT(nft.weigh(2, {}, steps).loss, WithinAbs(5 * (0.7 * 0.3 + 0.3 * 0.5), 1e-6));
  CHECK(weights == std::array{-1.75F, -0.75F, -1.75F, -0.75F});
  CHECK_THAT(nft.weigh(-9, {}, steps).loss, WithinAbs(5 * 0.5, 1e-6));
  CHECK(nft.lag(250, true) == 0.25);
  CHECK(nft.lag(900, true) == 0.5);
  CHECK(nft.lag(250, false) == 1);
}

TEST_CASE("a step's weight is the derivative of its loss") {
  CHECK_PROPERTY([] {
    const double advantage = *rc::gen::inRange(-30, 30) / 10.0;
    const double ratio = (*rc::gen::inRange(30, 200) + 0.5) / 100;  // Never on a bound.
    const ClippedObjective objective{.clip_low = 0.2, .clip_high = 0.28};
    constexpr double h = 1e-3;
    const double slope = (weigh(objective, advantage, ratio * std::exp(h)).terms.loss -
                          weigh(objective, advantage, ratio * std::exp(-h)).terms.loss) /
                         (2 * h);
    RC_ASSERT(std::abs(slope - weigh(objective, advantage, ratio).logp_weight) < 2e-3);
  });
}

TEST_CASE("KL is added with its coefficient, clipped or not") {
  const float kl = 0.5;
  const Weighed result = weigh({.kl = 0.04}, 1, 2, &kl);
  CHECK(result.terms.loss == Approx(-1.2 + 0.02));
  CHECK(result.kl_weight == Approx(0.04));
}

TEST_CASE("the reductions differ as GRPO, DAPO and Dr. GRPO do") {
  // Rollouts of 1 and 3 steps, with losses [6] and [1, 1, 1].
  const auto reduce = [](const Reduction& reduction) {
    return (6 * reduction.weight(1) + 3 * reduction.weight(3)) /
           (reduction.divisor(1) + reduction.divisor(3));
  };
  CHECK(reduce({Reduction::Kind::token}) == Approx(9.0 / 4));
  CHECK(reduce({Reduction::Kind::sequence}) == Approx((6.0 + 1) / 2));
  CHECK(reduce({Reduction::Kind::constant, 10}) == Approx(9.0 / 20));
}

TEST_CASE("the overlong penalty is DAPO's") {
  CHECK(overlong_penalty(80, 100, 20) == 0);
  CHECK(overlong_penalty(90, 100, 20) == -0.5);
  CHECK(overlong_penalty(100, 100, 20) == -1);
  CHECK(overlong_penalty(101, 100, 20) == -1);
  CHECK(overlong_penalty(100, 100, 0) == 0);
}

TEST_CASE("the learning rate rises, holds and falls") {
  const Optimizer optimizer(
      parse_toml("learning_rate = 2\nwarmup = 10\ndecay_share = 0.4\ndecay_to = 0.1", "o"));
  CHECK(optimizer.learning_rate(0, 100) == Approx(0.2));
  CHECK(optimizer.learning_rate(9, 100) == Approx(2));
  CHECK(optimizer.learning_rate(60, 100) == Approx(2));
  CHECK(optimizer.learning_rate(80, 100) == Approx(1.1));
}

TEST_CASE("each pass meets every item once, and the order resumes anywhere") {
  CHECK_PROPERTY([](uint64_t seed) {
    const int64_t count = *rc::gen::inRange(1, 30);
    DataOrder order({{count, 1}}, seed);
    for (int pass = 0; pass < 3; ++pass) {
      std::set<int64_t> met;
      for (int64_t i = 0; i < count; ++i) {
        const DataOrder::Pick resumed = DataOrder({{count, 1}}, seed, order.drawn()).next();
        const DataOrder::Pick unbroken = order.next();
        RC_ASSERT(unbroken == resumed);
        met.insert(resumed.index);
      }
      RC_ASSERT(std::ssize(met) == count);
    }
  });
}

TEST_CASE("data sets are mixed by weight") {
  DataOrder order({{5, 3}, {1000, 1}}, 0);
  std::array<int, 2> drawn{};
  for (int i = 0; i < 40; ++i) {
    ++drawn.at(order.next().part);
  }
  CHECK(drawn == std::array{30, 10});
}
