#include "stages/train/rl.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <redraft/cxx/random.hpp>

#include "stages/metric.hpp"
#include "stages/train/kept_groups.hpp"
#include "stages/train/policy_gradient.hpp"

namespace redraft {

namespace {

double share(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

/// All the calls of a rollout share its rewards.
void require_one_outcome(const Graph& whole, const Setting& train) {
  const Graph* graph = &whole;
  for (const std::string& name : split_path(train.text())) {
    const Node& node = *find_named(graph->nodes, name);
    if (node.gives_lists()) {
      train.fail(
          fmt::format(
              "'train' cannot name a node under 'each', or under 'samples' without 'select', as "
              "'{}' is: one bad reply would lower the reward of the whole list",
              name));
    }
    graph = node.graph;
  }
}

}  // namespace

RlStage::RlStage(const Setting& table, const StageScope& scope)
    : TrainingStage(
          table,
          scope,
          {"group",
           "rewards",
           "advantage",
           "objective",
           "clip",
           "importance_limit",
           "kl",
           "dynamic_sampling",
           "overlong",
           "updates",
           "passes",
           "sampling",
           "lowest",
           "max_failed"}),
      advantage_(table, scope.catalog),
      reward_names_(names_of(table.at("rewards").entries())),
      watch_(table, reward_names_),
      group_(table.integer_or("group", 8, 2, 100'000)),
      updates_(table.integer_or("updates", 1, 1, batch())),
      passes_(table.integer_or("passes", 1)) {
  const GraphScales scales(graph());
  for (const Setting& reward : table.at("rewards").entries()) {
    scales_.set(reward.name, scales.of(rewards_.emplace_back(reference(reward))));
  }
  objective_ = ClippedObjective::parse(table);
  if (const Setting* dynamic = table.find("dynamic_sampling")) {
    dynamic->allow_only("'dynamic_sampling'", {"max_rounds"});
    sampling_rounds_ = dynamic->integer_or("max_rounds", 4);
  }
  if (const Setting* overlong = table.find("overlong")) {
    overlong_ = parse_overlong(*overlong);
  }
  check_lowest(reward_names_);
  for (size_t i = 0; i < rewards_.size(); ++i) {
    add_scored(rewards_[i], lowest(reward_names_[i], {}));
  }
  require_one_outcome(graph(), train_key());
  refuse_shared_weights();
  RlStage::sampling();
}

RlStage::Overlong RlStage::parse_overlong(const Setting& table) const {
  table.allow_only("'overlong'", {"limit", "buffer", "weight", "reward"});
  const int64_t limit = table.at("limit").integer();
  Overlong overlong{limit, table.at("buffer").integer(0, limit), table.real_or("weight", 1), 0};
  if (reward_names_.size() > 1 || table.find("reward") != nullptr) {
    const std::string& reward = table.at("reward").choice("reward", reward_names_);
    overlong.reward = std::ranges::find(reward_names_, reward) - reward_names_.begin();
  }
  return overlong;
}

/// A judge that learned along with the policy would stop being a judge.
void RlStage::refuse_shared_weights() const {
  const ModelSpec& weights = trained().model->weights();
  for_each_model_node(graph(), [&](const Node& node, const std::string& path) {
    if (path != train_key().text() && &node.model->weights() == &weights &&
        !node.model->base_weights) {
      throw UsageError(
          node.where,
          fmt::format(
              R"(the node '{0}' uses the weights of '{1}', which the stage '{2}' trains; give it )"
              R"(a model with backend = "{1}.base", their frozen start)",
              path,
              weights.name,
              name()));
    }
  });
}

void RlStage::check(const GraphTypes& types) const {
  for (size_t i = 0; i < rewards_.size(); ++i) {
    types.expect(rewards_[i], Type("number"), "the reward '" + reward_names_[i] + "'");
  }
}

std::string RlStage::describe() const {
  return describe_training(
      fmt::format(
          " x {}, {} on {}", group_, advantage_.choice().use(), fmt::join(reward_names_, ", ")));
}

std::vector<const Choice*> RlStage::components() const {
  std::vector<const Choice*> components = Stage::components();
  components.push_back(&advantage_.choice());
  return components;
}

/// A step is cut only where a remote model leaves time to fill, and never into batches so small
/// that a device would sample them much more slowly.
int64_t RlStage::window_size(int ranks) const {
  constexpr int64_t most_windows = 4;
  const std::set<Device> used = devices();
  if (concurrency() == 0 || used.empty()) {
    return concurrency() == 0 ? batch() : 1;
  }
  const int64_t least_lanes = (*used.rbegin() == RD_DEVICE_CPU ? 16 : 256) * int64_t{ranks};
  const int64_t windows = std::clamp<int64_t>(
      std::min(batch() * group_ / least_lanes, batch() / ranks), 1, most_windows);
  return (batch() + windows - 1) / windows;
}

std::vector<Phase> RlStage::phases() const {
  const int64_t groups_in_update = (batch() + updates_ - 1) / updates_;
  return with_update(
      graph_phases(window_size(1), group_, train_key().text(), true), groups_in_update, group_);
}

void RlStage::load(Session& session) {
  Stage::load(session);
  advantage_.load(session.threads);
}

Record RlStage::sampling() const {
  return trained().model->sampling(table().find("sampling"), true);
}

std::vector<double> RlStage::scores_of_bad_replies(const std::vector<LaneResult>& results) const {
  std::vector<double> scores;
  for (size_t i = 0; i < rewards_.size(); ++i) {
    const std::string& name = reward_names_[i];
    scores.push_back(score_of_bad_reply(lowest(name, scales_[name]), sound_values(results, i)));
  }
  return scores;
}

/// An episode has all of its rewards or none: a missing one counted as 0 would be a hidden penalty.
void RlStage::score(
    Episode& episode, const LaneResult& result, const std::vector<double>& if_bad_reply) const {
  episode.bad_reply = result.bad_reply;
  for (size_t i = 0; i < rewards_.size(); ++i) {
    const auto& [value, failure] = result.readings[i];
    const FailurePtr missing = failure ? failure : check_score(rewards_[i], value);
    if (missing && !missing->tested) {
      episode.fault = std::make_shared<Failure>(
          missing->status,
          missing->node,
          fmt::format("no reward '{}': {}", reward_names_[i], missing->message));
      episode.rewards.clear();
      return;
    }
    episode.rewards.push_back(missing ? if_bad_reply[i] : value.number());
  }
  if (overlong_) {
    episode.penalty =
        overlong_->weight * overlong_penalty(episode.steps(), overlong_->limit, overlong_->buffer);
    episode.rewards[overlong_->reward] += episode.penalty;
  }
}

/// The windows go at their own pace, or in lockstep where that would have models swapped.
std::vector<LaneResult> RlStage::run_windows(
    const StageContext& context,
    Scheduler scheduler,
    std::span<const Item> items,
    std::span<const Seed> seeds) const {
  size_t size = window_size(context.ranks);
  if (size < items.size() && context.is_short_of_memory()) {
    scheduler.roots_in_window = std::exchange(size, items.size()) * group_;
  }
  std::vector<LaneResult> results(items.size() * group_);
  const auto run_window = [&](size_t first, size_t count) -> Task<> {
    std::vector<LaneResult> own = co_await run_items(
        scheduler, items.subspan(first, count), seeds.subspan(first, count), group_, rewards_);
    std::ranges::move(own, &results[first * group_]);
  };
  std::vector<Task<>> windows;
  for (size_t first = 0; first < items.size(); first += size) {
    windows.push_back(run_window(first, std::min(size, items.size() - first)));
  }
  context.session.run(context.session.engine.run_in_pool(all(std::move(windows))));
  return results;
}

std::vector<Group> RlStage::sample_groups(TrainingStep& step) const {
  const int64_t first = step.order.drawn();
  const std::vector<Item> items = draw(step.order, batch());
  const bool may_be_kept = keeps_groups(step.index, steps());
  std::vector<Group> groups;
  std::vector<Seed> seeds;
  for (const Item& item : items) {
    const int64_t position = first + std::ssize(groups);
    groups.push_back(
        {item.id, position, std::vector<Episode>(group_), may_be_kept ? item.fields : Record()});
    seeds.push_back(Seed{seed(step.context.session)}.derive(step.index).derive(position));
  }

  const auto is_kept = [&](size_t root) {
    return may_be_kept && root % group_ < most_kept_episodes;
  };
  Scheduler scheduler = scheduler_for(step.context.session, {train_key().text()}, true);
  scheduler.keep = [&](const Lane& lane, const Result& result) {
    return is_kept(lane.root) ? without_tensors(result.output) : reply_ports(result.output);
  };
  std::vector<LaneResult> results = run_windows(step.context, scheduler, items, seeds);

  const std::vector<double> if_bad_reply = scores_of_bad_replies(results);
  for (size_t root = 0; root < results.size(); ++root) {
    Episode& episode = groups[root / group_].episodes[root % group_];
    for (Turn& turn : results[root].turns) {
      if (turn.node == train_key().text() && !turn.rollouts.empty()) {
        if (episode.rollouts.empty()) {
          episode.reply = describe_reply(turn.result.output, turn.rollouts.front());
        }
        std::ranges::move(turn.rollouts, std::back_inserter(episode.rollouts));
      }
      if (is_kept(root)) {
        episode.calls.push_back(to_row(std::move(turn)));
      }
    }
    score(episode, results[root], if_bad_reply);
    if (episode.fault) {
      const int64_t position = first * group_ + static_cast<int64_t>(root);
      step.note_failure(position, items[root / group_].id, *episode.fault);
    }
  }
  return groups;
}

void RlStage::report_rewards(TrainingStep& step, const std::vector<Group>& groups) {
  std::vector<double> sums(rewards_.size());
  int64_t scored = 0;
  int64_t bad_replies = 0;
  int64_t length = 0;
  double penalties = 0;
  for (const Group& group : groups) {
    for (const Episode& episode : group.episodes) {
      std::ranges::transform(episode.rewards, sums, sums.begin(), std::plus());
      scored += episode.scored() ? 1 : 0;
      bad_replies += episode.bad_reply ? 1 : 0;
      length += episode.steps();
      penalties += episode.penalty;
    }
  }
  if (overlong_) {
    sums[overlong_->reward] -= penalties;
    step.note("overlong_penalty", penalties * share(1, scored));
  }
  const int64_t episodes = std::ssize(groups) * group_;
  for (size_t i = 0; i < sums.size(); ++i) {
    const double mean = sums[i] * share(1, scored);
    step.scores.push_back({step.index, reward_names_[i], mean, scored, episodes - scored});
  }
  const int64_t flat = std::ranges::count_if(groups, &Group::is_flat);
  step.note("flat_groups", share(flat, std::ssize(groups)));
  step.note("bad_replies", share(bad_replies, episodes));
  step.note("length", share(length, episodes));
  const Replies& replies = step.replies.emplace(groups);
  step.note("longest", static_cast<double>(replies.longest));
  if (replies.entropy) {
    step.note("entropy", *replies.entropy);
  }
  if (replies.count > 0) {
    step.note("commonest_reply", share(replies.commonest_count, replies.count));
  }
  step.note("flat_steps", watch_.add(step.index, groups) ? 1 : 0);
}

void RlStage::review(const TrainingStep& step) {
  watch_.check(step.index, step.index + 1 >= steps(), step.context.folder.database());
}

void RlStage::learn(TrainingStep& step, const std::vector<Group>& groups) const {
  const int64_t count = std::ssize(groups);
  LossTerms total;
  double divisor = 0;
  double largest_norm = 0;
  const auto minibatch = [&](int64_t part) {
    return std::span(
        groups.begin() + part * count / updates_, groups.begin() + (part + 1) * count / updates_);
  };
  // The first minibatch is scored by its own update, before the weights have changed.
  std::vector<OwnLogps> before(updates_);
  for (int64_t part = 1; part < updates_ && objective_.needs_own_logp(); ++part) {
    before[part] = score_rollouts(step.policy, objective_, sampling(), minibatch(part));
  }
  for (int64_t turn = 0; turn < passes_ * updates_; ++turn) {
    const int64_t part = turn % updates_;
    const Gradient gradient =
        accumulate_gradient(step.policy, objective_, sampling(), minibatch(part), before[part]);
    divisor += gradient.divisor;
    if (gradient.terms.steps == 0) {
      continue;
    }
    if (!step.changed_weights) {
      step.note("logp_gap", gradient.terms.largest_gap);  // Before any update it should be about 0.
    }
    total += gradient.terms;
    largest_norm = std::max(update(step, gradient.divisor), largest_norm);
  }
  if (total.steps > 0) {
    step.note("loss", total.loss / divisor);
    step.note("gradient_norm", largest_norm);
    step.note("clipped", share(total.clipped, total.steps));
    step.note("kl", total.kl * share(1, total.steps));
  }
}

void RlStage::take_step(TrainingStep& step) {
  std::vector<Group> groups = sample_groups(step);
  const auto informative = [&] {
    return std::ranges::count_if(groups, std::not_fn(&Group::is_flat));
  };
  for (int64_t round = 1; round < sampling_rounds_ && informative() < batch(); ++round) {
    std::ranges::move(sample_groups(step), std::back_inserter(groups));
  }
  report_rewards(step, groups);
  if (sampling_rounds_ > 0) {
    std::erase_if(groups, std::mem_fn(&Group::is_flat));
    groups.resize(std::min(std::ssize(groups), batch()));
  }
  advantage_.assign(groups);
  if (keeps_groups(step.index, steps())) {
    step.kept_groups = keep_groups(groups, step.index, reward_names_, step.context.folder);
  }
  learn(step, groups);
}

}  // namespace redraft
