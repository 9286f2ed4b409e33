#include "stages/train/teacher.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <ranges>

#include "stages/train/policy_gradient.hpp"

namespace redraft {

Teacher::Teacher(
    const TrainedNode& student, const ModelSpecs& models, const TrainedParts& trained_parts) {
  const Setting table = student.table.at("teacher").spelled_out("model");
  table.allow_only("'teacher'", {"model", "weight"});
  const Setting& name = table.at("model");
  model_ = find_named(models, name.choice("model", names_of(models)));
  weight_ = table.real_or("weight", 1, 1e-9);
  const std::string& role = student.model().weights().component().role;
  if (!model_->component().trainable || model_->component().role != role) {
    name.fail(
        fmt::format(
            "a teacher scores the steps that '{}' took, so it must be a trainable component with "
            "the role {}, which {} is not{}",
            student.path(),
            role,
            model_->choice.use(),
            model_->backend != nullptr ? "; name its backend" : ""));
  }
  if (std::ranges::count(trained_parts.weights, model_, &TrainedWeights::model) > 0) {
    name.fail(fmt::format("this stage trains '{}', so it cannot be the teacher", model_->name));
  }
}

/// The teacher reads the student's token ids. They are its own if it scores a reply's start alike
/// when it is given the text. A sample may split a word oddly, so one such reply is enough.
void Teacher::check_vocabulary(
    Policy& policy,
    Record sampling,
    std::span<const Request> requests,
    const List& replies,
    const ranks::Team& team) {
  constexpr size_t most_replies = 32;
  constexpr size_t most_tokens = 4;
  std::vector<Request> pairs;
  for (size_t i = 0; i < std::min(requests.size(), most_replies); ++i) {
    Request& as_ids = pairs.emplace_back(requests[i]);
    as_ids.group = 2 * i;
    Request as_text = as_ids;
    as_text.input = {{"input", as_ids.input["input"]}, {"target", Record{{"content", replies[i]}}}};
    pairs.push_back(std::move(as_text));
  }
  sampling.set("temperature", 1.0);  // As a target is scored.
  const Logps logps = score_steps(policy, pairs, sampling, RD_TRAIN_SCORE_ONLY).logps;
  for (size_t i = 0; i < logps.size() && !is_checked_; i += 2) {
    const auto start = std::views::take(std::min(most_tokens, logps[i].size()));
    const auto are_near = [](double one, double other) { return std::abs(one - other) < 1e-3; };
    is_checked_ =
        !logps[i].empty() && std::ranges::equal(logps[i] | start, logps[i + 1] | start, are_near);
  }
  const std::vector<double> counts =
      team.all_reduce({is_checked_ ? 1.0 : 0.0, static_cast<double>(requests.size())});
  is_checked_ = counts[0] > 0;
  if (!is_checked_ && counts[1] > 0) {
    throw rd::Error(
        RD_FATAL,
        fmt::format(
            "the teacher '{}' reads its student's tokens as other text; choose a teacher with the "
            "student's tokenizer, or have it write demonstrations in a generate stage",
            model_->name));
  }
}

MetricRow Teacher::score(
    Policy& policy, const Record& sampling, std::span<Group> groups, const ranks::Team& team) {
  const auto every = [](const Episode&) { return true; };
  const Rollouts batch(groups, every);
  if (!is_checked_ && model_->component().role == "chat") {
    List replies;
    for (const auto& [episode, index] : batch.places) {
      replies.push_back(episode->rollouts[index].content);
    }
    check_vocabulary(policy, sampling, batch.requests, replies, team);
  }
  Scores scores = score_steps(policy, batch.requests, sampling, RD_TRAIN_SCORE_ONLY);
  batch.require_all(scores, fmt::format("the teacher '{}' cannot score a rollout", model_->name));

  MetricRow lead{.mean = 0, .n = 0};
  for (size_t i = 0; i < batch.places.size(); ++i) {
    const auto [episode, index] = batch.places[i];
    const std::vector<double> sampled = sampled_logp(episode->rollouts[index]);
    const std::vector<double>& taught = scores.logps[i];
    lead.mean +=
        std::reduce(taught.begin(), taught.end()) - std::reduce(sampled.begin(), sampled.end());
    lead.n += std::ssize(sampled);
    episode->teacher_logps.resize(episode->rollouts.size());
    episode->teacher_logps[index] = taught;
  }
  const std::vector<double> sums = team.all_reduce({lead.mean, static_cast<double>(lead.n)});
  lead.n = std::llround(sums[1]);
  lead.mean = sums[0] * share(1, lead.n);
  return lead;
}

}  // namespace redraft
