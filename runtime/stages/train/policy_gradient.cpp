#include "stages/train/policy_gradient.hpp"

#include <fmt/format.h>

#include <ranges>
#include <redraft/cxx/random.hpp>

namespace redraft {

namespace {

constexpr const char* own_rollout = "the policy cannot train on its own rollout";

}  // namespace

Scores score_steps(
    Policy& policy,
    std::span<const Request> requests,
    const Record& sampling,
    uint32_t flags,
    uint32_t call_flags) {
  Scores scores{Logps(requests.size())};
  scores.results = policy.train(
      requests,
      sampling,
      flags,
      [&](size_t position, const rd_steps& steps) {
        scores.logps[position].assign(steps.logp, steps.logp + steps.count);
        std::fill_n(steps.logp_weight, steps.count, 0.0F);
      },
      call_flags);
  return scores;
}

Rollouts::Rollouts(std::span<Group> groups, const std::function<bool(const Episode&)>& is_wanted) {
  const Record* latest_input = nullptr;
  for (Group& group : groups) {
    for (const Episode& episode : group.episodes) {
      const bool counts = !group.is_own && episode.scored() && is_wanted(episode);
      elsewhere += counts ? episode.lengths.size() : 0;
    }
    std::map<const Record*, size_t> order;
    std::multimap<size_t, std::pair<Episode*, size_t>> sorted;
    for (Episode& episode : group.episodes) {
      for (size_t i = 0; i < episode.rollouts.size() && episode.scored() && is_wanted(episode);
           ++i) {
        const size_t rank =
            order.try_emplace(episode.rollouts[i].input.get(), order.size()).first->second;
        sorted.emplace(rank, std::pair(&episode, i));
      }
    }
    for (const auto& [episode, index] : sorted | std::views::values) {
      const Rollout& rollout = episode->rollouts[index];
      const bool shares = std::exchange(latest_input, rollout.input.get()) == rollout.input.get();
      const Value input = shares ? requests.back().input["input"] : *rollout.input;
      requests.push_back(
          {{{"input", input}, {"rollout", rollout.record}},
           group.id,
           rd::derive(group.position, elsewhere + requests.size()),
           shares ? requests.back().group : requests.size()});
      places.emplace_back(episode, index);
    }
  }
}

void Rollouts::require_all(
    const Scores& scores, const std::string& what, const ClippedObjective& objective) const {
  for (size_t i = 0; i < requests.size(); ++i) {
    const Result& result = scores.results[i];
    if (!result.ok() ||
        !objective.is_whole(
            scores.logps[i].size(), requests[i].input["rollout"]["logp"].list().size())) {
      const std::string reason =
          result.ok() ? "it did not report each sampled step" : result.message;
      throw rd::Error(RD_FATAL, fmt::format("{} of item {}: {}", what, requests[i].id, reason));
    }
  }
}

Minibatch::Minibatch(const ClippedObjective& objective, Record sampling, std::span<Group> groups)
    : objective_(objective),
      sampling_(std::move(sampling)),
      rollouts_(groups, [&](const Episode& episode) {
        return episode.advantage != 0 || objective.kl > 0 || objective.teacher > 0;
      }) {
  for (const Episode& episode : episodes_of(groups) | std::views::filter(&Episode::scored)) {
    for (const int64_t length : episode.lengths) {
      divisor_ += objective.reduction.divisor(length);
    }
  }
}

void Minibatch::score(Policy& policy) {
  if (objective_.needs_own_logp()) {
    Scores scores = score_steps(policy, rollouts_.requests, sampling_);
    rollouts_.require_all(scores, own_rollout);
    before_ = std::move(scores.logps);
  }
}

LossTerms Minibatch::accumulate(Policy& policy, double scale) {
  Scores now{Logps(rollouts_.requests.size())};
  std::vector<LossTerms> terms(now.logps.size());
  const Weigh weigh = [&](size_t position, const rd_steps& steps) {
    const auto [episode, index] = rollouts_.places[position];
    const std::vector<double> sampled = sampled_logp(episode->rollouts[index]);
    now.logps[position].assign(steps.logp, steps.logp + steps.count);
    if (!objective_.is_whole(steps.count, sampled.size())) {
      return;
    }
    std::vector<double> deviations;
    std::vector<double> spans;
    if (objective_.kind == ClippedObjective::Kind::guard) {
      deviations = by_step(episode->rollouts[index], "deviations");
      spans = by_step(episode->rollouts[index], "spans");
      if (deviations.size() != steps.count || spans.size() != steps.count) {
        now.logps[position].clear();
        return;
      }
    }
    EarlierLogp earlier{.sampled = sampled, .deviations = deviations, .spans = spans};
    if (objective_.needs_own_logp()) {
      earlier.own = (before_.empty() ? now.logps : before_)[position];
    }
    if (objective_.teacher > 0) {
      earlier.teacher = episode->teacher_logps[index];
    }
    terms[position] = objective_.weigh(episode->advantage, earlier, steps, scale);
  };
  now.results = policy.train(rollouts_.requests, sampling_, objective_.flags(), weigh);
  rollouts_.require_all(now, own_rollout, objective_);
  if (before_.empty()) {
    before_ = std::move(now.logps);
  }
  LossTerms total;
  std::ranges::for_each(terms, [&](const LossTerms& one) { total += one; });
  return total;
}

}  // namespace redraft
