// How an rl stage sends its batches through the graph, and scores what comes back.
#include "graph/scale.hpp"
#include "stages/train/kept_groups.hpp"
#include "stages/train/pooling.hpp"
#include "stages/train/rl.hpp"

namespace redraft {

/// A batch is cut only where a remote model leaves time to fill, and never into windows so small
/// that a device would sample them much more slowly. `ranks` divide each call.
int64_t RlStage::window_size(int64_t items, int ranks) const {
  constexpr int64_t most_windows = 4;
  const std::set<Device> used = devices();
  const auto shares = [](const ModelSpec* model) { return model->weights().shared_bytes > 0; };
  if (concurrency() == 0 || std::ranges::any_of(models(), shares)) {
    return items;
  }
  if (used.empty()) {
    return 1;
  }
  const int64_t least_lanes = (*used.rbegin() == RD_DEVICE_CPU ? 16 : 256) * int64_t{ranks};
  const int64_t windows =
      std::clamp<int64_t>(std::min(items * group_ / least_lanes, items / ranks), 1, most_windows);
  return (items + windows - 1) / windows;
}

RlStage::Adapters RlStage::publish(const TrainingStep& step) {
  const RankContext& context = step.context;
  Adapters adapters(learners_.size());
  if (step.index + step.ahead.size() >= steps()) {
    return adapters;
  }
  const auto is_served = [](const Learner& learner) { return learner.sampler.has_value(); };
  const int64_t keep = (staleness_ + 1) * std::ranges::count_if(learners_, is_served);
  for (size_t i = 0; i < learners_.size(); ++i) {
    if (std::optional<Sampler>& sampler = learners_[i].sampler) {
      Instance& policy = context.session.model(learners_[i].node().model()).weights();
      const std::filesystem::path run = context.folder != nullptr ? context.folder->path() : "";
      adapters[i] = sampler->publish(policy, context.team, run, step.index, keep);
    }
  }
  return adapters;
}

/// Gives it a scheduler that draws as the stage does, and keeps what the learners need.
void RlStage::prepare(
    RolloutBatch& rollouts, const Adapters& adapters, const Session& session) const {
  Scheduler& scheduler = rollouts.scheduler.emplace(scheduler_for(session));
  const bool may_be_kept = keeps_groups(rollouts.step, steps());
  scheduler.keep = [this, may_be_kept](const Lane& lane, const Result& result) {
    const bool is_kept = may_be_kept && lane.root % group_ < most_kept_episodes;
    return is_kept ? without_tensors(result.output) : reply_ports(result.output);
  };
  for (size_t i = 0; i < learners_.size(); ++i) {
    const Learner& learner = learners_[i];
    learner.credit().prepare(scheduler);
    Draw by_server;
    if (learner.sampler) {
      by_server = [&sampler = *learner.sampler, &scheduler, adapter = adapters[i]](
                      const std::vector<Request>& requests) {
        return sampler.draw(scheduler, *adapter, requests);
      };
    }
    Testing& testing = scheduler.tested.at(learner.node().path());
    testing.is_served = learner.sampler.has_value();
    testing.draw = [by_server, log = rollouts.log](
                       const std::vector<Request>& requests, const Draw& by_policy) {
      const Draw& source = by_server ? by_server : by_policy;
      return log ? log->draw(requests, source) : source(requests);
    };
  }
}

void RlStage::launch(TrainingStep& step, int64_t index, const Adapters& adapters) const {
  const RankContext& context = step.context;
  auto rollouts = std::make_unique<RolloutBatch>(index);
  const int64_t first = step.order.drawn();
  const std::vector<int64_t> places = context.team.share_of(batch());
  rollouts->items = draw(step.order, places);
  for (const int64_t in_batch : places) {
    rollouts->positions.push_back(first + in_batch);
    rollouts->seeds.push_back(Seed{seed(context.session)}.derive(index).derive(first + in_batch));
  }
  rollouts->log = staleness_ > 0 ? std::make_shared<RolloutLog>(step.ahead.restored) : nullptr;
  prepare(*rollouts, adapters, context.session);

  // The windows go at their own pace, or in lockstep where that would have models swapped.
  size_t size = window_size(std::ssize(places), context.team.size() > 1 ? 1 : context.ranks);
  if (size < places.size() && context.is_short_of_memory()) {
    rollouts->scheduler->roots_in_window = std::exchange(size, places.size()) * group_;
  }
  step.ahead.launch(std::move(rollouts), [this, size](RolloutBatch& launched, Hold hold) {
    return run_windows(launched, size, std::move(hold));
  });
}

Task<> RlStage::run_windows(RolloutBatch& rollouts, size_t size, Hold hold) const {
  std::vector<Reference> ports;
  std::ranges::transform(rewards_, std::back_inserter(ports), &NamedReward::port);
  const std::span<const Item> items = rollouts.items;
  rollouts.lanes.resize(items.size() * group_);
  const auto run_window = [&](size_t first, size_t count, Hold own) -> Task<> {
    const auto seeds = std::span(rollouts.seeds).subspan(first, count);
    auto running = run_items(
        *rollouts.scheduler, items.subspan(first, count), seeds, group_, ports, std::move(own));
    std::vector<LaneResult> lanes = co_await std::move(running);
    std::ranges::move(lanes, &rollouts.lanes[first * group_]);
  };
  std::vector<Task<>> windows;
  for (size_t first = 0; first < items.size(); first += size) {
    windows.push_back(run_window(first, std::min(size, items.size() - first), hold));
  }
  hold.reset();
  co_await all(std::move(windows));
}

/// Whatever is launched now is drawn under the present weights, so that no result depends on time.
void RlStage::sample(TrainingStep& step, const Adapters& adapters, Experience& experience) const {
  const int64_t end = std::min(step.index + staleness_ + 1, steps());
  for (int64_t index = step.index + step.ahead.size(); index < end; ++index) {
    launch(step, index, adapters);
  }
  step.ahead.restored = nullptr;
  const std::unique_ptr<RolloutBatch> rollouts = step.ahead.take_oldest();
  score(step, *rollouts, experience);

  // A server has each version of the weights that is in use, and so need not be waited for.
  const auto is_read = [](const auto& adapter) { return !adapter || adapter->is_probed; };
  if (std::ranges::any_of(adapters, is_read)) {
    step.ahead.wait_until_drawn();
  }
}

void RlStage::count_rewards(
    TrainingStep& step,
    const ItemLanes& sampled,
    const std::vector<double>& if_bad_reply,
    Experience& experience) const {
  for (int64_t index = 0; index < group_; ++index) {
    std::vector<Reading> scores(rewards_.size());
    FailurePtr fault;
    for (const Learner& learner : learners_) {
      fault = blame(fault, learner.read_scores(sampled.lanes[index], if_bad_reply, scores));
    }
    if (fault) {
      step.note_failure(sampled.position * group_ + index, sampled.id, *fault);
    }
    for (size_t i = 0; i < rewards_.size(); ++i) {
      MetricRow& total = experience.totals[i];
      total.failed += scores[i].failure ? 1 : 0;
      if (!scores[i].value.is_null()) {
        total.mean += scores[i].value.number();
        ++total.n;
      }
    }
  }
}

void RlStage::score(TrainingStep& step, RolloutBatch& rollouts, Experience& experience) const {
  const ranks::Team& team = step.context.team;
  std::vector<double> if_bad_reply;
  if_bad_reply.reserve(rewards_.size());
  for (const NamedReward& reward : rewards_) {
    if_bad_reply.push_back(score_of_bad_reply(reward.lowest, {}));
  }
  for (const Learner& learner : learners_) {
    learner.lower_to_worst(rollouts.lanes, if_bad_reply);
  }
  if_bad_reply = team.all_reduce(if_bad_reply, std::ranges::min);

  std::vector<std::vector<Group>> groups(learners_.size());
  for (size_t i = 0; i < rollouts.items.size(); ++i) {
    const Item& item = rollouts.items[i];
    const ItemLanes sampled{
        item.id, rollouts.positions[i], std::span(rollouts.lanes).subspan(i * group_, group_)};
    count_rewards(step, sampled, if_bad_reply, experience);
    for (size_t learner = 0; learner < learners_.size(); ++learner) {
      for (Group& group : learners_[learner].groups_of(sampled, if_bad_reply)) {
        if (learner == 0 && keeps_groups(step.index, steps())) {
          attach_calls(group, item.fields, sampled.lanes);
        }
        groups[learner].push_back(std::move(group));
      }
    }
  }
  for (size_t learner = 0; learner < learners_.size(); ++learner) {
    pool_groups(team, groups[learner]);
    std::ranges::move(groups[learner], std::back_inserter(experience.groups[learner]));
  }
}

}  // namespace redraft
