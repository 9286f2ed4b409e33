#include "stages/train/policy_gradient.hpp"

#include <fmt/format.h>

#include <redraft/cxx/random.hpp>

namespace redraft {

namespace {

struct Example {
  double advantage;
  std::vector<double> sampled_logp;
  LossTerms terms;
};

struct Batch {
  std::vector<Request> requests;
  std::vector<Example> examples;
  double divisor = 0;
  std::shared_ptr<const Record> latest_input;

  void add(const Group& group, const Episode& episode, const ClippedObjective& objective) {
    for (const Rollout& rollout : episode.rollouts) {
      std::vector<double> logp = sampled_logp(rollout);
      divisor += objective.reduction.divisor(logp.size());
      if (episode.advantage == 0 && objective.kl == 0) {
        continue;  // Its gradient is zero.
      }
      const bool shares = std::exchange(latest_input, rollout.input) == rollout.input;
      const Value input = shares ? requests.back().input["input"] : *rollout.input;
      requests.push_back(
          {{{"input", input}, {"rollout", rollout.record}},
           group.id,
           rd::derive(group.position, requests.size()),
           shares ? requests.back().group : requests.size()});
      examples.push_back({episode.advantage, std::move(logp)});
    }
  }
};

Batch batch_of(std::span<const Group> groups, const ClippedObjective& objective) {
  Batch batch;
  for (const Group& group : groups) {
    for (const Episode& episode : group.episodes) {
      if (episode.scored()) {
        batch.add(group, episode, objective);
      }
    }
  }
  return batch;
}

/// `weigh` sees each example's place and its steps. The policy must report every sampled step.
LossTerms train_on_batch(
    Policy& policy,
    Batch& batch,
    const Record& sampling,
    uint32_t flags,
    const std::function<LossTerms(size_t, const rd_steps&)>& weigh) {
  const Weigh weigh_whole = [&](size_t position, const rd_steps& steps) {
    if (Example& example = batch.examples[position]; steps.count == example.sampled_logp.size()) {
      example.terms = weigh(position, steps);
    }
  };
  const std::vector<Result> results = policy.train(batch.requests, sampling, flags, weigh_whole);

  LossTerms total;
  for (size_t i = 0; i < results.size(); ++i) {
    const Example& example = batch.examples[i];
    if (!results[i].ok() || example.terms.steps != std::ssize(example.sampled_logp)) {
      const std::string reason =
          results[i].ok() ? "it did not report each sampled step" : results[i].message;
      throw rd::Error(
          RD_FATAL,
          fmt::format(
              "the policy cannot train on its own rollout of item {}: {}",
              batch.requests[i].id,
              reason));
    }
    total += example.terms;
  }
  return total;
}

}  // namespace

OwnLogps score_rollouts(
    Policy& policy,
    const ClippedObjective& objective,
    const Record& sampling,
    std::span<const Group> groups) {
  Batch batch = batch_of(groups, objective);
  OwnLogps own(batch.examples.size());
  train_on_batch(policy, batch, sampling, 0, [&](size_t position, const rd_steps& steps) {
    own[position].assign(steps.logp, steps.logp + steps.count);
    std::fill_n(steps.logp_weight, steps.count, 0.0F);
    return LossTerms{.steps = static_cast<int64_t>(steps.count)};
  });
  return own;
}

Gradient accumulate_gradient(
    Policy& policy,
    const ClippedObjective& objective,
    const Record& sampling,
    std::span<const Group> groups,
    OwnLogps& before) {
  Batch batch = batch_of(groups, objective);
  const bool is_first = before.empty();
  before.resize(batch.examples.size());
  const auto weigh = [&](size_t position, const rd_steps& steps) {
    const Example& example = batch.examples[position];
    if (!objective.needs_own_logp()) {
      return objective.weigh(example.advantage, {example.sampled_logp}, steps);
    }
    if (is_first) {
      before[position].assign(steps.logp, steps.logp + steps.count);
    }
    return objective.weigh(example.advantage, {example.sampled_logp, before[position]}, steps);
  };
  const uint32_t flags = objective.kl > 0 ? RD_TRAIN_KL : 0;
  return {train_on_batch(policy, batch, sampling, flags, weigh), batch.divisor};
}

}  // namespace redraft
