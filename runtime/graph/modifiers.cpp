#include "graph/modifiers.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/subset.hpp"
#include "graph/scale.hpp"
#include "graph/versus.hpp"

namespace redraft {

namespace {

std::vector<std::string> output_names(const Node& node) {
  std::vector<std::string> names =
      node.model != nullptr ? names_of(node.model->component().outputs) : node.graph->output_names;
  if (node.repeat) {
    names.emplace_back("rounds");
  }
  return names;
}

/// Null unless `list` holds numbers, bools or records of them.
Value stand_in_for(const List& list, const Value& scale, const Value& lowest) {
  Value bottom = bottom_of(scale);
  const auto is_bool = [](const Value& value) { return value.kind() == RD_BOOL; };
  if (bottom.kind() == RD_RECORD) {
    return bottom;
  }
  if (is_bool(bottom) || std::ranges::any_of(list, is_bool)) {
    return false;
  }
  const bool has_numbers = !bottom.is_null() || std::ranges::any_of(list, &Value::is_number);
  return has_numbers ? score_of_bad_reply(lowest.is_null() ? bottom : lowest, list) : Value();
}

/// The lowest score stands in for each one that a bad reply spoilt.
Reading list_at(
    const Node& node, const ScoreLists& scores, const Outcomes& parts, const std::string& port) {
  List list;
  std::vector<FailurePtr> failures;
  for (const Outcome& part : parts) {
    list.push_back(part.ports[port]);
    failures.push_back(part.failure_of(port));
  }
  const FailurePtr failure = failure_of_list(std::move(failures));
  if (failure && failure->tested && scores.contains(port)) {
    const Value lowest = stand_in_for(list, output_scales(node)[port], scores.at(port));
    for (size_t i = 0; i < list.size(); ++i) {
      const FailurePtr& own = failure->elements[i];
      list[i] = own && own->elements.empty() ? lowest : list[i];
    }
  }
  return {std::move(list), failure};
}

Outcome as_lists(const Node& node, const ScoreLists& scores, const Outcomes& parts) {
  Outcome whole;
  for (const Outcome& part : parts) {
    if (!whole.failure || (whole.is_bad_reply() && part.is_fault())) {
      whole.failure = part.failure;
    }
  }
  if (std::ranges::any_of(parts, [](const Outcome& part) { return !part.memory.is_null(); })) {
    List memories;
    std::ranges::transform(parts, std::back_inserter(memories), &Outcome::memory);
    whole.memory = std::move(memories);
  }
  for (const std::string& port : output_names(node)) {
    auto [list, failure] = list_at(node, scores, parts, port);
    whole.ports.set(port, std::move(list));
    if (whole.failure || failure) {
      whole.by_port[port] = failure;
    }
    for (const Outcome& part : parts) {
      whole.origins[port] = std::max(whole.origin_of(port), part.origin_of(port));
    }
  }
  return whole;
}

/// The highest, and the first among equals. The tested model's bad replies rank last. Any other
/// failure fails the node, since the best of fewer samples would be biased.
Outcome select_best(
    const Node& node, const Lane& lane, const Outcomes& samples, const PassOver& pass_over) {
  if (const auto faulty = std::ranges::find_if(samples, &Outcome::is_fault);
      faulty != samples.end()) {
    return {{}, faulty->failure};
  }
  const std::vector<std::string> path = split_path(node.select->text());
  const auto rank = [&](const Outcome& sample) {
    const Value& score = follow(sample.ports, path);
    const bool scored = score.is_number() && !std::isnan(score.number());
    return std::tuple(!sample.failure, scored, scored ? score.number() : 0.0);
  };
  const Outcome& best = *std::ranges::max_element(samples, {}, rank);
  if (!best.failure && !std::get<1>(rank(best))) {
    return fail(
        lane, fmt::format("no sample has a number at '{}' to select by", node.select->text()));
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    if (&samples[i] != &best) {
      pass_over(lane.sample(i));
    }
  }
  return best;
}

/// One element of a list remembers its own turns alone.
Lane with_own_memory(Lane element, size_t index) {
  const Value all = std::exchange(element.memory, {});
  if (!all.is_null() && index < all.list().size()) {
    element.memory = all.list()[index];
  }
  return element;
}

/// The lane of the next round, or why there can be none.
std::variant<Lane, Outcome> carry_over(const Node& node, Lane lane, const Outcome& round) {
  for (const Input& input : node.inputs) {
    const Setting* carried = find_named(node.repeat->carry, input.port.name);
    if (carried == nullptr) {
      continue;
    }
    const std::vector<std::string> path = split_path(carried->text());
    const Origin origin = round.origin_of(path.front());
    std::optional<Value> value = input.port.type.convert(follow(round.ports, path));
    if (!value || (value->is_null() && !input.port.optional)) {
      return fail(
          lane,
          fmt::format("'{}' gave nothing that '{}' can take", carried->text(), carried->name),
          origin == Origin::tested);
    }
    lane.item.set(input.port.name, std::move(*value));
    lane.origins[input.port.name] = origin;
    lane.spoilt.erase(input.port.name);
  }
  return lane;
}

Task<Outcomes> run_repeat(const Node& node, std::vector<Lane> lanes, const RunLanes& callee) {
  const Repeat& repeat = *node.repeat;
  Outcomes outcomes(lanes.size());
  Subset<Lane> going;
  for (size_t i = 0; i < lanes.size(); ++i) {
    outcomes[i].failure = lanes[i].obstacle();
    if (!outcomes[i].failure) {
      going.add(i, lanes[i].at(0));
    }
  }
  for (int64_t rounds = 1; !going.empty(); ++rounds) {
    Subset<Lane> next;
    for (Lane& lane : going.work) {
      lane.round = rounds - 1;
    }
    Outcomes round = co_await callee(going.work);
    going.scatter(std::move(round), [&](size_t i, Outcome outcome) {
      const bool met =
          repeat.until && follow(outcome.ports, split_path(repeat.until->text())) == Value(true);
      if (met || rounds == repeat.max) {
        outcomes[i] = std::move(outcome);
        outcomes[i].ports.set("rounds", rounds);
        outcomes[i].by_port["rounds"] = nullptr;
        return;
      }
      if (outcome.is_fault()) {
        outcomes[i].failure = outcome.failure;
        return;
      }
      if (outcome.is_bad_reply()) {
        next.add(i, lanes[i].at(rounds));  // It costs a round, and leaves nothing to carry.
        return;
      }
      auto carried = carry_over(node, lanes[i], outcome);
      if (Lane* lane = std::get_if<Lane>(&carried)) {
        lanes[i] = std::move(*lane);
        lanes[i].memory = std::move(outcome.memory);
        next.add(i, lanes[i].at(rounds));
      } else {
        outcomes[i] = std::get<Outcome>(std::move(carried));
      }
    });
    going = std::move(next);
  }
  co_return outcomes;
}

/// Runs `branches` in one batch, and sorts their outcomes by the lane that each came from.
Task<std::vector<Outcomes>> run_branches(
    const Subset<Lane>& branches, size_t lane_count, const RunLanes& callee) {
  std::vector<Outcomes> by_lane(lane_count);
  Outcomes outcomes = co_await callee(branches.work);
  branches.scatter(std::move(outcomes), [&](size_t i, Outcome outcome) {
    by_lane[i].push_back(std::move(outcome));
  });
  co_return by_lane;
}

Task<Outcomes> run_samples(
    const Node& node,
    const ScoreLists& scores,
    const std::vector<Lane>& lanes,
    const RunLanes& callee,
    const PassOver& pass_over) {
  Subset<Lane> branches;
  for (size_t i = 0; i < lanes.size(); ++i) {
    for (int64_t sample = 0; sample < node.samples; ++sample) {
      Lane own = lanes[i].sample(sample);
      branches.add(i, node.select ? std::move(own) : with_own_memory(std::move(own), sample));
    }
  }
  const std::vector<Outcomes> by_lane = co_await run_branches(branches, lanes.size(), callee);
  Outcomes outcomes;
  outcomes.reserve(lanes.size());
  for (const Outcomes& samples : by_lane) {
    outcomes.push_back(
        node.select ? select_best(node, lanes[outcomes.size()], samples, pass_over)
                    : as_lists(node, scores, samples));
  }
  co_return outcomes;
}

/// The lane for one position in the `each` lists.
Lane element_of(const Node& node, const Lane& lane, size_t index) {
  Lane element = with_own_memory(lane.at(index), index);
  for (const Input& input : node.inputs) {
    const std::string& port = input.port.name;
    if (!input.each || lane.item[port].is_null()) {
      continue;
    }
    const auto spoilt = element.spoilt.extract(port);
    const FailurePtr failure = spoilt ? spoilt.mapped()->elements[index] : nullptr;
    const bool is_lost = failure && failure->elements.empty();
    element.item.set(port, is_lost ? Value() : lane.item[port].list()[index]);
    if (failure) {
      element.spoilt[port] = failure;
    }
  }
  return element;
}

/// The length of the `each` lists, or why they have none. One that a bad reply spoilt is null.
std::variant<size_t, Outcome> common_length(const Node& node, const Lane& lane) {
  std::optional<size_t> length;
  bool are_all_tested = true;
  bool differ = false;
  for (const Input& input : node.inputs) {
    if (const Value& list = lane.item[input.port.name]; input.each && !list.is_null()) {
      differ = differ || length.value_or(list.list().size()) != list.list().size();
      length = list.list().size();
      are_all_tested = are_all_tested && lane.origin_of(input.port.name) == Origin::tested;
    }
  }
  if (differ) {
    return fail(lane, "the lists that 'each' names differ in length", are_all_tested);
  }
  if (!length) {
    return Outcome{{}, lane.obstacle()};
  }
  return *length;
}

Task<Outcomes> run_each(
    const Node& node,
    const ScoreLists& scores,
    const std::vector<Lane>& lanes,
    const RunLanes& callee) {
  Outcomes outcomes(lanes.size());
  Subset<Lane> branches;
  for (size_t i = 0; i < lanes.size(); ++i) {
    const auto length = common_length(node, lanes[i]);
    if (const Outcome* failed = std::get_if<Outcome>(&length)) {
      outcomes[i] = *failed;
      continue;
    }
    for (size_t index = 0; index < std::get<size_t>(length); ++index) {
      branches.add(i, element_of(node, lanes[i], index));
    }
  }
  const auto by_lane = co_await run_branches(branches, lanes.size(), callee);
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (!outcomes[i].failure) {
      outcomes[i] = as_lists(node, scores, by_lane[i]);
    }
  }
  co_return outcomes;
}

}  // namespace

Task<Outcomes> run_modified(
    const Node& node,
    const ScoreLists& scores,
    const std::vector<Lane>& lanes,
    const RunLanes& callee,
    const PassOver& pass_over) {
  const RunLanes repeated = [&](const std::vector<Lane>& inner) {
    if (!node.versus.empty()) {
      return run_versus(node, inner, callee);
    }
    return node.repeat ? run_repeat(node, inner, callee) : callee(inner);
  };
  const RunLanes sampled = [&](const std::vector<Lane>& inner) {
    return node.samples > 0 ? run_samples(node, scores, inner, repeated, pass_over)
                            : repeated(inner);
  };
  Task<Outcomes> whole = node.each ? run_each(node, scores, lanes, sampled) : sampled(lanes);
  co_return co_await std::move(whole);
}

}  // namespace redraft
