#include "stages/train/rollouts.hpp"

#include <fmt/format.h>

#include <numeric>

namespace redraft {

int64_t Episode::steps() const {
  return std::reduce(lengths.begin(), lengths.end());
}

void Episode::add(Rollout rollout) {
  const std::vector<double> logp = sampled_logp(rollout);
  lengths.push_back(std::ssize(logp));
  nll -= std::accumulate(logp.begin(), logp.end(), 0.0);
  rollouts.push_back(std::move(rollout));
}

bool Group::is_flat() const {
  // What two turns changed may differ only by rounding.
  const auto are_alike = [](double one, double other) {
    return std::abs(one - other) <= 1e-12 * std::abs(one);
  };
  const auto first = std::ranges::find_if(episodes, &Episode::scored);
  return std::all_of(first, episodes.end(), [&](const Episode& episode) {
    return !episode.scored() || std::ranges::equal(episode.rewards, first->rewards, are_alike);
  });
}

Record Group::rewards(const std::vector<std::string>& names) const {
  Record record;
  for (size_t reward = 0; reward < names.size(); ++reward) {
    List scores;
    scores.reserve(episodes.size());
    for (const Episode& episode : episodes) {
      scores.push_back(episode.scored() ? Value(episode.rewards[reward]) : Value());
    }
    record.set(names[reward], std::move(scores));
  }
  return record;
}

std::vector<double> by_step(const Rollout& rollout, std::string_view field) {
  std::vector<double> numbers;
  if (const Value& list = rollout.record[field]; !list.is_null()) {
    std::ranges::transform(list.list(), std::back_inserter(numbers), &Value::number);
  }
  return numbers;
}

FailurePtr missing_reward(const std::string& name, const Failure& cause) {
  return std::make_shared<Failure>(
      cause.status, cause.node, fmt::format("no reward '{}': {}", name, cause.message));
}

double share(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace redraft
