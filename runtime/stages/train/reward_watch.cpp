#include "stages/train/reward_watch.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/console.hpp"

namespace redraft {

namespace {

// Less than this much may be chance.
constexpr int64_t watched_steps = 10;
constexpr int64_t least_flat_groups = 32;
constexpr int64_t least_rollouts = 20;

bool had_a_gradient(const Database& database, const std::string& stage, const std::string& node) {
  return std::ranges::any_of(database.metrics(stage, 0), [&](const MetricRow& row) {
    return row.name == "train/flat_groups" + node && row.mean < 1;
  });
}

}  // namespace

RewardWatch::RewardWatch(
    const Setting& stage, std::string node, std::vector<std::string> rewards, bool has_teacher)
    : stage_(stage.name),
      node_(std::move(node)),
      rewards_(std::move(rewards)),
      max_failed_(stage.real_or("max_failed", 0.2, 0, 1)),
      has_teacher_(has_teacher) {}

bool RewardWatch::count(const std::vector<Group>& groups) {
  if (std::ssize(recent_) == watched_steps) {
    recent_.pop_front();
  }
  Counts& rollouts = recent_.emplace_back();
  bool has_faults = false;
  bool has_readable = false;
  for (const Group& group : groups) {
    const bool counts = std::ranges::any_of(group.episodes, &Episode::scored);
    for (const Episode& episode : group.episodes) {
      rollouts.all += counts ? 1 : 0;
      if (episode.scored()) {
        has_readable = has_readable || !episode.bad_reply;
        last_bad_reply_ = episode.bad_reply;
        last_rewards_ = episode.rewards;
      } else {
        has_faults = true;
        rollouts.failed += counts ? 1 : 0;
        last_fault_ = counts ? episode.fault : last_fault_;
      }
    }
  }
  return has_readable || !has_faults;
}

bool RewardWatch::add(int64_t step, const std::vector<Group>& groups) {
  const bool rewards_count = count(groups);
  groups_in_step_ = std::ssize(groups);
  const bool all_flat = std::ranges::all_of(groups, &Group::is_flat);
  has_learned_ = has_learned_ || !all_flat;

  const bool is_flat = all_flat && rewards_count;
  if (has_teacher_) {
    has_learned_ = true;
    return is_flat;
  }
  flat_steps_ = is_flat ? flat_steps_ + 1 : 0;
  if (is_flat && !std::exchange(told_of_flat_step_, true)) {
    console::warn(
        fmt::format(
            "{}: every group of step {} is flat in '{}', so its rewards teach nothing",
            stage_ + node_,
            step + 1,
            fmt::join(rewards_, "' and '")));
  }
  if (flat_steps_ == watched_steps && has_learned_) {
    console::warn(
        fmt::format(
            "{}: every group has been flat for {} steps. {}",
            stage_ + node_,
            flat_steps_,
            why_flat()));
  }
  return is_flat;
}

RewardWatch::Counts RewardWatch::recent() const {
  Counts sum;
  for (const Counts& step : recent_) {
    sum.all += step.all;
    sum.failed += step.failed;
  }
  return sum;
}

std::string RewardWatch::why_flat() const {
  if (const int64_t failed = recent().failed; failed > 0) {
    return fmt::format(
        "The scored rollouts of each item are alike, and {} others have no score, the last with: "
        "{}",
        failed,
        last_fault_->message);
  }
  std::string last = fmt::format(
      "the last got {} for '{}'",
      fmt::join(last_rewards_, " and "),
      fmt::join(rewards_, "' and '"));
  if (last_bad_reply_) {
    last += fmt::format(
        ", as a bad reply at '{}': {}", last_bad_reply_->node, last_bad_reply_->message);
  }
  return fmt::format(
      "The rollouts of each item score alike; {}. Try a warm start by SFT, a larger group, or a "
      "reward with partial credit",
      last);
}

void RewardWatch::check(int64_t step, bool is_last, const Database& database) {
  const auto [all, failed] = recent();
  const bool is_due = std::ssize(recent_) == watched_steps || is_last;
  if (is_due && all >= least_rollouts &&
      static_cast<double>(failed) > max_failed_ * static_cast<double>(all)) {
    throw rd::Error(
        RD_FATAL,
        fmt::format(
            "the stage '{}' has no score for {} of its last {} rollouts, though others of the same "
            "items have one. If those are the bad ones, nothing pushes against them, and the "
            "reward looks too high. The last failed at '{}' with: {}. Mend that, or raise the "
            "stage's 'max_failed' above {}",
            stage_ + node_,
            failed,
            all,
            last_fault_->node,
            last_fault_->message,
            max_failed_));
  }
  const bool is_long =
      step + 1 >= watched_steps && (step + 1) * groups_in_step_ >= least_flat_groups;
  // A step or two of a few groups only tries the graph, and may be flat by chance.
  const bool is_trial = step < 2 && (step + 1) * groups_in_step_ < least_flat_groups;
  if (has_learned_ || all == 0 || !(is_long || is_last) || is_trial) {
    return;
  }
  has_learned_ = had_a_gradient(database, stage_, node_);
  if (!has_learned_) {
    throw rd::Error(
        RD_FATAL,
        fmt::format(
            "the stage '{}' has learned nothing in {} step(s), since every group was flat. {}",
            stage_ + node_,
            step + 1,
            why_flat()));
  }
}

}  // namespace redraft
