#include "graph/versus.hpp"

namespace redraft {

namespace {

Lane match_of(const Node& node, const Lane& own, const Lane& rival, size_t place) {
  Lane match = own.sample(place);
  match.item.set(rival_port, rival.item[node.versus]);
  return match;
}

Reading preference_in(const Lane& match, const Outcome& outcome) {
  const Value& score = outcome.ports[preference_port];
  if (outcome.failure || (score.is_number() && score.number() >= 0 && score.number() <= 1)) {
    return {score, outcome.failure};
  }
  return {{}, fail(match, "'versus' needs a score from 0 to 1").failure};
}

}  // namespace

Task<Outcomes> run_versus(
    const Node& node, const std::vector<Lane>& lanes, const RunLanes& callee) {
  const auto group_of = [](const Lane& lane) {
    return std::pair(lane.root - lane.place, lane.group_seed.value);
  };
  std::map<std::pair<size_t, uint64_t>, std::vector<size_t>> groups;
  Outcomes outcomes(lanes.size());
  for (size_t i = 0; i < lanes.size(); ++i) {
    groups[group_of(lanes[i])].push_back(i);
    outcomes[i].failure = lanes[i].obstacle();
  }

  std::vector<Lane> matches;
  std::vector<std::pair<size_t, size_t>> players;
  std::vector<double> wins(lanes.size());
  std::vector<double> rivals(lanes.size());
  for (size_t i = 0; i < lanes.size(); ++i) {
    const std::vector<size_t>& group = groups[group_of(lanes[i])];
    rivals[i] = static_cast<double>(group.size() - 1);
    for (size_t place = 0; place < group.size() && !outcomes[i].failure; ++place) {
      if (const size_t other = group[place]; outcomes[other].failure) {
        wins[i] += 2;  // Any answer beats a bad reply.
      } else if (other != i) {
        matches.push_back(match_of(node, lanes[i], lanes[other], place));
        players.emplace_back(i, other);
      }
    }
  }

  const Outcomes played = co_await callee(matches);
  for (size_t match = 0; match < played.size(); ++match) {
    const auto [first, second] = players[match];
    const auto [score, failure] = preference_in(matches[match], played[match]);
    if (failure) {
      // Nobody can tell which of the two it was, so it is neither's bad reply.
      const auto fault =
          std::make_shared<Failure>(failure->status, failure->node, failure->message);
      outcomes[first].failure = outcomes[second].failure = fault;
    } else {
      wins[first] += score.number();
      wins[second] += 1 - score.number();
    }
  }
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (!outcomes[i].failure && rivals[i] > 0) {
      outcomes[i].ports.set(preference_port, wins[i] / (2 * rivals[i]));
      outcomes[i].origin = Origin::other_model;
    }
  }
  co_return outcomes;
}

}  // namespace redraft
