#include "stages/train/learner.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/scale.hpp"

namespace redraft {

namespace {

std::vector<size_t> places_among(
    const std::vector<NamedReward>& rewards, const std::vector<std::string>& names) {
  std::vector<size_t> places;
  places.reserve(names.size());
  for (const std::string& name : names) {
    places.push_back(find_named(rewards, name) - rewards.data());
  }
  return places;
}

std::vector<Reference> ports_at(
    const std::vector<NamedReward>& rewards, const std::vector<size_t>& places) {
  std::vector<Reference> ports;
  std::ranges::transform(
      places, std::back_inserter(ports), [&](size_t i) { return rewards[i].port; });
  return ports;
}

bool credits_turns(const Setting& table) {
  const Setting* credit = table.find("credit");
  return credit != nullptr && credit->choice("credit", {"episode", "turn"}) == "turn";
}

}  // namespace

Learner::Learner(
    const TrainedNode& node,
    const TrainedParts& trained_parts,
    const std::vector<NamedReward>& rewards,
    const Graph& graph,
    const DependenceWalk& dependence,
    const StageScope& scope)
    : node_(node),
      suffix_(trained_parts.nodes.size() > 1 ? "/" + node.path() : ""),
      names_(names_of(node.table.table_or_empty("rewards").entries())),
      places_(places_among(rewards, names_)),
      ports_(ports_at(rewards, places_)),
      credit_(graph, dependence, node.path(), ports_, credits_turns(node.table)),
      objective_(ClippedObjective::parse(node.table)),
      watch_(node.table, suffix_, names_, node.table.find("teacher") != nullptr) {
  if (node.table.find("teacher") != nullptr) {
    objective_.teacher = teacher.emplace(node, scope.models, trained_parts).weight();
    if (const NamedReward* clash = find_named(rewards, "teacher")) {
      throw UsageError(
          clash->port.where, "'teacher' is the teacher's curve; give this reward another name");
    }
  }
  check_objective();
  if (!teacher || !names_.empty()) {
    advantage.emplace(node.table, scope.catalog);
    check_rewards(trained_parts, dependence);
  }
  if (const Setting* overlong = node.table.find("overlong")) {
    overlong_ = parse_overlong(*overlong);
  }
  const Record drawn_under = sampling();
  if (node.table.find("sampler") != nullptr) {
    sampler.emplace(node, scope.models, drawn_under);
  }
}

Learner::Overlong Learner::parse_overlong(const Setting& table) const {
  table.allow_only("'overlong'", {"limit", "buffer", "weight", "reward"});
  if (names_.empty()) {
    table.fail("'overlong' is added to a reward, and there is none");
  }
  const int64_t limit = table.at("limit").integer();
  Overlong overlong{limit, table.at("buffer").integer(0, limit), table.real_or("weight", 1), 0};
  if (names_.size() != 1 || table.find("reward") != nullptr) {
    overlong.reward =
        std::ranges::find(names_, table.at("reward").choice("reward", names_)) - names_.begin();
  }
  return overlong;
}

void Learner::check_objective() const {
  if ((objective_.flags() & (RD_TRAIN_CENTRED | RD_TRAIN_CONTRAST)) == 0) {
    return;
  }
  const Setting& name = node_.table.at("objective");
  const Choice& policy = node_.model().weights().choice;
  if (find_named(policy.component->options, "nft_beta") == nullptr) {
    name.fail(
        fmt::format(
            "'{}' is for a flow policy such as flow/editor, and '{}' uses {}; set it under 'nodes' "
            "for the editor alone",
            name.text(),
            node_.path(),
            policy.use()));
  }
  if (teacher) {
    name.fail(
        fmt::format(
            "a teacher needs the steps' own probabilities, which '{}' does not use", name.text()));
  }
}

void Learner::check_rewards(
    const TrainedParts& trained_parts, const DependenceWalk& dependence) const {
  bool matters = false;
  for (const Reference& port : ports_) {
    const Dependence found = dependence.of(port);
    matters = matters || found.nodes.contains(node_.path());
    for (const TrainedNode& other : trained_parts.nodes) {
      if (found.opinions.contains(other.path())) {
        throw UsageError(
            port.where,
            fmt::format(
                "the reward {0} is the opinion of '{1}', which this stage trains, so it would "
                "learn to raise its own score. Set its answer against the data, as ops/compare "
                "does, or take the reward from a judge that is not trained",
                port.text,
                other.path()));
      }
    }
  }
  if (!matters) {
    node_.key.fail(
        fmt::format(
            "no reward of '{0}' depends on what it gives, so it could learn nothing; wire one of "
            "its outputs into {1}, or give it other 'rewards'",
            node_.path(),
            fmt::join(ports_ | std::views::transform(&Reference::text), " or ")));
  }
}

std::string Learner::describe() const {
  std::vector<std::string> parts;
  if (advantage) {
    const bool by_turn = credits_turns(node_.table) && credit_.is_in_a_loop();
    parts.push_back(
        fmt::format(
            "{} on {}{}",
            advantage->choice().use(),
            fmt::join(names_, ", "),
            by_turn ? " by turn" : ""));
  }
  if (teacher) {
    parts.push_back("taught by " + teacher->model().name);
  }
  if (sampler) {
    parts.push_back("sampled by " + sampler->model().name);
  }
  return fmt::format(
      "{}{}", fmt::join(parts, " and "), suffix_.empty() ? "" : " for " + node_.path());
}

void Learner::lower_to_worst(
    std::span<const LaneResult> lanes, std::vector<double>& if_bad_reply) const {
  for (const LaneResult& lane : lanes) {
    for (size_t i = 0; i < places_.size(); ++i) {
      double& worst = if_bad_reply[places_[i]];
      worst = score_of_bad_reply(worst, credit_.sound_scores(i, lane.readings[places_[i]], lane));
    }
  }
}

bool Learner::was_skipped(const LaneResult& lane) const {
  return !lane.fault && std::ranges::count(lane.turns, node_.path(), &Turn::node) == 0;
}

FailurePtr Learner::read_scores(
    const LaneResult& lane,
    const std::vector<double>& if_bad_reply,
    std::vector<Reading>& scores) const {
  std::vector<Value> own;
  FailurePtr fault = places_.empty() ? lane.fault : nullptr;
  for (size_t i = 0; i < places_.size() && !fault; ++i) {
    const auto [value, failure] =
        mean_score(ports_[i], lane.readings[places_[i]], if_bad_reply[places_[i]]);
    fault = failure ? missing_reward(names_[i], *failure) : nullptr;
    own.push_back(value);
  }
  if (fault && was_skipped(lane)) {
    return nullptr;
  }
  for (size_t i = 0; i < places_.size(); ++i) {
    if (Reading& score = scores[places_[i]]; score.value.is_null()) {
      score = {fault ? Value() : own[i], fault};
    }
  }
  return fault;
}

/// An episode has all of its rewards or none: a missing one counted as 0 would be a hidden penalty.
void Learner::score(
    Episode& episode,
    const Turn* turn,
    const LaneResult& lane,
    const std::vector<double>& if_bad_reply) const {
  for (size_t i = 0; i < places_.size(); ++i) {
    const auto [value, failure] =
        credit_.reward_of(i, lane.readings[places_[i]], turn, lane, if_bad_reply[places_[i]]);
    if (failure) {
      episode.fault = missing_reward(names_[i], *failure);
      episode.rewards.clear();
      return;
    }
    episode.rewards.push_back(value.number());
  }
  if (overlong_) {
    episode.penalty =
        overlong_->weight * overlong_penalty(episode.steps(), overlong_->limit, overlong_->buffer);
    episode.rewards[overlong_->reward] += episode.penalty;
  }
}

std::map<Place, std::map<Place, Learner::UnscoredEpisode>> Learner::episodes_by_group(
    const ItemLanes& sampled) const {
  std::map<Place, std::map<Place, UnscoredEpisode>> groups;
  for (int64_t index = 0; index < std::ssize(sampled.lanes); ++index) {
    LaneResult& lane = sampled.lanes[index];
    if (credit_.pays_whole_lanes()) {
      groups[{}].try_emplace({index});  // Its reward counts in the group's mean, even with no turn.
    }
    for (Turn& turn : lane.turns) {
      const auto key =
          turn.node == node_.path() ? credit_.episode_of(turn, index, lane) : std::nullopt;
      if (!key) {
        continue;
      }
      auto& [episode, own, has_failed] = groups[key->group][key->episode];
      has_failed = has_failed || !turn.result.ok();
      own = credit_.pays_whole_lanes() ? nullptr : &turn;
      if (episode.rollouts.empty() && !turn.rollouts.empty()) {
        episode.reply = describe_reply(turn.result.output, turn.rollouts.front());
      }
      for (Rollout& rollout : turn.rollouts) {
        episode.add(std::move(rollout));
      }
    }
  }
  return groups;
}

std::vector<Group> Learner::groups_of(
    const ItemLanes& sampled, const std::vector<double>& if_bad_reply) const {
  std::vector<Group> groups;
  for (auto& [key, members] : episodes_by_group(sampled)) {
    Group& group = groups.emplace_back(sampled.id, sampled.position);
    for (auto& [place, unscored] : members) {
      const LaneResult& lane = sampled.lanes[place.front()];
      Episode& episode = unscored.episode;
      episode.lane = place.front();
      const bool is_alone = suffix_.empty() && credit_.pays_whole_lanes();
      episode.bad_reply = is_alone || unscored.has_failed ? lane.bad_reply : nullptr;
      score(episode, unscored.turn, lane, if_bad_reply);
      if (names_.empty() && episode.rollouts.empty()) {
        episode.fault = lane.fault;
      }
      if (episode.scored() || !was_skipped(lane)) {
        group.episodes.push_back(std::move(episode));
      }
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.episodes.empty(); });
  return groups;
}

void Learner::note(TrainingStep& step, const std::string& diagnostic, double value) const {
  step.note(diagnostic + suffix_, value);
}

void Learner::report(TrainingStep& step, const std::vector<Group>& groups) {
  int64_t episodes = 0;
  int64_t scored = 0;
  int64_t bad_replies = 0;
  int64_t length = 0;
  double penalties = 0;
  for (const Episode& episode : episodes_of(groups)) {
    ++episodes;
    scored += episode.scored() ? 1 : 0;
    bad_replies += episode.bad_reply ? 1 : 0;
    length += episode.steps();
    penalties += episode.penalty;
  }
  if (overlong_) {
    note(step, "overlong_penalty", penalties * share(1, scored));
  }
  if (advantage) {
    note(
        step,
        "flat_groups",
        share(std::ranges::count_if(groups, &Group::is_flat), std::ssize(groups)));
  }
  note(step, "bad_replies", share(bad_replies, episodes));
  note(step, "length", share(length, episodes));
  const Replies replies(groups);
  note(step, "longest", static_cast<double>(replies.longest));
  if (replies.entropy) {
    note(step, "entropy", *replies.entropy);
  }
  if (replies.count > 0) {
    note(step, "commonest_reply", share(replies.commonest_count, replies.count));
  }
  step.replies.emplace_back(suffix_, replies);
  if (advantage) {
    note(step, "flat_steps", watch_.add(step.index, groups) ? 1 : 0);
  }
}

void Learner::review(const TrainingStep& step, bool is_last) {
  watch_.check(step.index, is_last, step.context.folder->database());
}

void Learner::assess(TrainingStep& step, std::vector<Group>& groups) {
  if (advantage) {
    advantage->assign(groups);
  }
  if (teacher) {
    Policy policy = timed_policy(step.context.session, teacher->model(), "(teacher)");
    MetricRow& lead =
        step.scores.emplace_back(teacher->score(policy, sampling(), groups, step.context.team));
    lead.step = step.index;
    lead.name = "teacher" + suffix_;
  }
}

}  // namespace redraft
