#include "stages/train/credit.hpp"

#include <fmt/format.h>

#include <ranges>

#include "stages/item_scores.hpp"

namespace redraft {

namespace {

/// "try[2][0].draw" is at {2, 0}.
Place place_of(const Turn& turn) {
  Place place;
  for (const auto part : std::views::split(turn.path, '[') | std::views::drop(1)) {
    place.push_back(std::stoll(std::string(part.begin(), part.end())));
  }
  return place;
}

void add_sound(const Reading& reading, List& scores) {
  if (!reading.has_elements() && !reading.failure) {
    scores.push_back(reading.value);
  }
  for (size_t i = 0; reading.has_elements() && i < reading.value.list().size(); ++i) {
    add_sound(reading.element(i), scores);
  }
}

/// Takes the element that `chosen` has for a level of lists, and where it has none, the mean.
Reading score_within(
    const Reference& port,
    const Reading& reading,
    std::span<const std::optional<size_t>> chosen,
    double if_bad_reply) {
  if (!reading.has_elements() || reading.value.list().empty()) {
    if (reading.failure && reading.failure->tested) {
      return {if_bad_reply};
    }
    return {reading.value, reading.failure ? reading.failure : check_score(port, reading.value)};
  }
  const size_t count = reading.value.list().size();
  const std::optional<size_t> own = chosen.empty() ? std::nullopt : chosen.front();
  const auto deeper = chosen.subspan(chosen.empty() ? 0 : 1);
  if (own) {
    return score_within(
        port, *own < count ? reading.element(*own) : Reading(), deeper, if_bad_reply);
  }
  double sum = 0;
  for (size_t i = 0; i < count; ++i) {
    Reading part = score_within(port, reading.element(i), deeper, if_bad_reply);
    if (part.failure) {
      return part;
    }
    sum += part.value.number();
  }
  return {sum / static_cast<double>(count)};
}

}  // namespace

Reading mean_score(const Reference& port, const Reading& reading, double if_bad_reply) {
  return score_within(port, reading, {}, if_bad_reply);
}

Credit::Credit(
    const Graph& graph,
    const DependenceWalk& dependence,
    const std::string& path,
    std::vector<Reference> rewards,
    bool by_turn)
    : nodes_(nodes_along(graph, path)) {
  using enum Branching::Kind;
  for (size_t depth = 0; depth < nodes_.size(); ++depth) {
    const Node& node = *nodes_[depth];
    if (node.each) {
      branchings_.push_back({each, depth, dependence.each_of(node_path(depth))});
    }
    if (node.samples > 0) {
      branchings_.push_back(
          {node.select ? select : samples, depth, Axis::of_samples(node, node_path(depth))});
    }
    if (node.repeat) {
      loop_ = by_turn ? std::optional(branchings_.size()) : std::nullopt;
      branchings_.push_back({repeat, depth});
    }
  }

  for (Reference& port : rewards) {
    const Reward& reward =
        rewards_.emplace_back(follow_inwards(graph, dependence, std::move(port)));
    if (loop_ && reward.inner.size() <= branchings_[*loop_].depth) {
      throw UsageError(
          reward.port.where,
          fmt::format(
              R"(credit = "turn" needs a score after each round of '{0}', but {1} is no output of )"
              "that loop; repeat a graph that scores each round, and name the score in its 'out'",
              node_path(branchings_[*loop_].depth),
              reward.port.text));
    }
  }

  for (size_t i = 0; i < branchings_.size(); ++i) {
    Branching& branching = branchings_[i];
    const auto has_own = [&](const Reward& reward) { return tells_apart(reward, i); };
    // A sample that was passed over needs all of its rewards to be its own.
    branching.tells_apart = branching.kind == select ? std::ranges::all_of(rewards_, has_own)
                                                     : std::ranges::any_of(rewards_, has_own);
    siblings_ = branching.tells_apart && !branching.axis.samples.empty() ? i : siblings_;
  }
}

/// As far as it comes out of the graphs that hold the node, but past no loop that is paid whole.
Credit::Reward Credit::follow_inwards(
    const Graph& graph, const DependenceWalk& dependence, Reference port) const {
  Reward reward{std::move(port)};
  reward.axes = dependence.of(reward.port).axes;
  const Graph* scope = &graph;
  const Reference* from = &reward.port;
  std::vector<std::string> fields;
  for (const Node* node : nodes_) {
    if (from->kind != Reference::Kind::node || &scope->nodes[from->node] != node ||
        node->graph == nullptr || (node->repeat && !loop_)) {
      break;
    }
    fields.insert(fields.begin(), from->path.begin(), from->path.end());
    scope = node->graph;
    const Reference* output = scope->output(fields.front());
    if (output == nullptr) {
      break;
    }
    reward.axes = dependence.within(node_path(reward.inner.size()), fields.front()).axes;
    if (loop_ && reward.inner.size() == branchings_[*loop_].depth) {
      reward.round_axes = reward.axes;
    }
    reward.inner.push_back(fields);
    fields.erase(fields.begin());
    from = output;
  }
  return reward;
}

std::string Credit::node_path(size_t depth) const {
  return (depth > 0 ? node_path(depth - 1) + "." : "") + nodes_[depth]->name;
}

std::string Credit::call_path(const Place& place, size_t depth) const {
  std::string path = (depth > 0 ? call_path(place, depth - 1) + "." : "") + nodes_[depth]->name;
  for (size_t i = 0; i < branchings_.size(); ++i) {
    path += branchings_[i].depth == depth ? fmt::format("[{}]", place[i]) : "";
  }
  return path;
}

/// A list that comes out of a loop is its last round's, and says nothing of another's samples.
bool Credit::indexes(const Reward& reward, size_t branching, const Axis& axis) const {
  const auto hides_rounds = [&](const Branching& outer) {
    return outer.kind == Branching::Kind::repeat && outer.depth >= reward.inner.size();
  };
  return branchings_[branching].axis.meets(axis) &&
         std::ranges::none_of(branchings_ | std::views::take(branching), hides_rounds);
}

bool Credit::tells_apart(const Reward& reward, size_t branching) const {
  return branchings_[branching].depth < reward.inner.size() ||
         std::ranges::any_of(
             reward.axes, [&](const Axis& axis) { return indexes(reward, branching, axis); });
}

bool Credit::is_in_a_loop() const {
  return std::ranges::count(branchings_, Branching::Kind::repeat, &Branching::kind) > 0;
}

bool Credit::pays_whole_lanes() const {
  return std::ranges::none_of(branchings_, &Branching::tells_apart);
}

void Credit::prepare(Scheduler& scheduler) const {
  for (const Reward& reward : pays_whole_lanes() ? std::span<const Reward>() : rewards_) {
    for (size_t depth = 0; depth < reward.inner.size(); ++depth) {
      scheduler.noted[node_path(depth)].insert(reward.inner[depth].front());
    }
  }
}

std::optional<Credit::EpisodeKey> Credit::episode_of(
    const Turn& turn, int64_t lane, const LaneResult& result) const {
  const Place place = place_of(turn);
  EpisodeKey key{{lane}, siblings_ ? Place{lane} : Place()};
  size_t path_end = 0;
  for (size_t i = 0; i < branchings_.size(); ++i) {
    path_end = turn.path.find(']', turn.path.find('[', path_end)) + 1;
    if (branchings_[i].tells_apart) {
      key.episode.push_back(place[i]);
      key.group.push_back(i == siblings_ ? 0 : place[i]);
    } else if (result.passed_over.contains(turn.path.substr(0, path_end))) {
      return std::nullopt;
    }
  }
  return key;
}

Reading Credit::read_at(
    const Reward& reward, const Place& place, size_t depth, const LaneResult& result) const {
  const Outcome& outcome = result.noted.at(call_path(place, depth));
  return {
      follow(outcome.ports, reward.inner[depth]), outcome.failure_of(reward.inner[depth].front())};
}

List Credit::sound_scores(size_t reward, const Reading& whole, const LaneResult& result) const {
  const Reward& own = rewards_[reward];
  List scores;
  add_sound(whole, scores);
  for (const Turn& turn :
       pays_whole_lanes() || own.inner.empty() ? std::span<const Turn>() : result.turns) {
    if (turn.node == node_path(nodes_.size() - 1)) {
      add_sound(read_at(own, place_of(turn), own.inner.size() - 1, result), scores);
    }
  }
  return scores;
}

/// A round that a bad reply ended carried nothing on, so the one before it still stands. An element
/// of `each` goes on from its own score, and a sample from the mean of that round's.
Reading Credit::before_round(
    const Reward& reward, Place place, const LaneResult& result, double if_bad_reply) const {
  const size_t loop = loop_.value();
  const size_t depth = branchings_[loop].depth;
  std::vector<std::optional<size_t>> chosen(reward.round_axes.size());
  for (size_t level = 0; level < chosen.size(); ++level) {
    const Axis& axis = reward.round_axes[level];
    for (size_t i = loop + 1; i < branchings_.size() && axis.samples.empty(); ++i) {
      chosen[level] = branchings_[i].axis.meets(axis) ? place[i] : chosen[level];
    }
  }
  while (--place[loop] >= 0) {
    if (!result.noted.at(call_path(place, depth)).is_bad_reply()) {
      const Reading earlier = read_at(reward, place, depth, result);
      const Reading own = score_within(reward.port, earlier, chosen, if_bad_reply);
      return own.failure ? mean_score(reward.port, earlier, if_bad_reply) : own;
    }
  }
  return {if_bad_reply};
}

Reading Credit::reward_of(
    size_t reward,
    const Reading& whole,
    const Turn* turn,
    const LaneResult& result,
    double if_bad_reply) const {
  const Reward& own = rewards_[reward];
  if (turn == nullptr) {
    return mean_score(own.port, whole, if_bad_reply);
  }
  const Place place = place_of(*turn);
  std::vector<std::optional<size_t>> chosen(own.axes.size());
  for (size_t level = 0; level < chosen.size(); ++level) {
    for (size_t i = 0; i < branchings_.size(); ++i) {
      chosen[level] = indexes(own, i, own.axes[level]) ? place[i] : chosen[level];
    }
  }
  const Reading scores =
      own.inner.empty() ? whole : read_at(own, place, own.inner.size() - 1, result);
  Reading now = score_within(own.port, scores, chosen, if_bad_reply);
  if (!loop_ || now.failure) {
    return now;
  }
  Reading before = before_round(own, place, result, if_bad_reply);
  return before.failure ? before : Reading{now.value.number() - before.value.number()};
}

}  // namespace redraft
