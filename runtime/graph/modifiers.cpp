#include "graph/modifiers.hpp"

#include <fmt/format.h>

#include <cmath>

#include "values/subset.hpp"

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

/// A list for each port. One failure fails them all, since a mean over the rest would be biased.
Outcome as_lists(const Node& node, const std::vector<Outcome>& parts) {
  Outcome whole;
  for (const Outcome& part : parts) {
    whole.failure = blame(whole.failure, part.failure);
  }
  if (whole.failure) {
    return whole;
  }
  for (const std::string& name : output_names(node)) {
    List list;
    list.reserve(parts.size());
    for (const Outcome& part : parts) {
      list.push_back(part.ports[name]);
    }
    whole.ports.set(name, std::move(list));
  }
  return whole;
}

/// The highest, and the first among equals. The tested model's bad replies rank last. Any other
/// failure fails the node, since the best of fewer samples would be biased.
Outcome select_best(const Node& node, const std::vector<Outcome>& samples) {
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
  return *std::ranges::max_element(samples, {}, rank);
}

/// The lane of the next round, or why there can be none.
std::variant<Lane, Outcome> carry_over(const Node& node, Lane lane, const Record& outputs) {
  for (const Input& input : node.inputs) {
    const Setting* carried = find_named(node.repeat->carry, input.port.name);
    if (carried == nullptr) {
      continue;
    }
    std::optional<Value> value =
        input.port.type.convert(follow(outputs, split_path(carried->text())));
    if (!value || (value->is_null() && !input.port.optional)) {
      return fail(
          lane,
          fmt::format("'{}' gave nothing that '{}' can take", carried->text(), carried->name));
    }
    lane.item.set(input.port.name, std::move(*value));
  }
  return lane;
}

std::vector<Outcome> run_repeat(const Node& node, std::vector<Lane> lanes, const RunLanes& callee) {
  const Repeat& repeat = *node.repeat;
  std::vector<Outcome> outcomes(lanes.size());
  Subset<Lane> going;
  for (size_t i = 0; i < lanes.size(); ++i) {
    going.add(i, lanes[i].at(0));
  }
  for (int64_t rounds = 1; !going.empty(); ++rounds) {
    Subset<Lane> next;
    going.scatter(callee(going.work), [&](size_t i, Outcome outcome) {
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
      auto carried = carry_over(node, lanes[i], outcome.ports);
      if (Lane* lane = std::get_if<Lane>(&carried)) {
        lanes[i] = std::move(*lane);
        next.add(i, lanes[i].at(rounds));
      } else {
        outcomes[i] = std::get<Outcome>(std::move(carried));
      }
    });
    going = std::move(next);
  }
  return outcomes;
}

/// Runs `branches` in one batch, and sorts their outcomes by the lane that each came from.
std::vector<std::vector<Outcome>> run_branches(
    const Subset<Lane>& branches, size_t lane_count, const RunLanes& callee) {
  std::vector<std::vector<Outcome>> by_lane(lane_count);
  branches.scatter(callee(branches.work), [&](size_t i, Outcome outcome) {
    by_lane[i].push_back(std::move(outcome));
  });
  return by_lane;
}

std::vector<Outcome> run_samples(
    const Node& node, const std::vector<Lane>& lanes, const RunLanes& callee) {
  Subset<Lane> branches;
  for (size_t i = 0; i < lanes.size(); ++i) {
    for (int64_t sample = 0; sample < node.samples; ++sample) {
      branches.add(i, lanes[i].sample(sample));
    }
  }
  std::vector<Outcome> outcomes;
  for (const std::vector<Outcome>& samples : run_branches(branches, lanes.size(), callee)) {
    outcomes.push_back(node.select ? select_best(node, samples) : as_lists(node, samples));
  }
  return outcomes;
}

/// A lane for each position in the `each` lists; nothing when their lengths differ.
std::optional<std::vector<Lane>> split_lists(const Node& node, const Lane& lane) {
  std::optional<std::vector<Lane>> elements;
  for (const Input& input : node.inputs) {
    if (!input.each) {
      continue;
    }
    const List& list = lane.item[input.port.name].list();
    if (!elements) {
      elements.emplace();
      while (elements->size() < list.size()) {
        elements->push_back(lane.at(elements->size()));
      }
    }
    if (elements->size() != list.size()) {
      return std::nullopt;
    }
    for (size_t i = 0; i < list.size(); ++i) {
      (*elements)[i].item.set(input.port.name, list[i]);
    }
  }
  return elements;
}

std::vector<Outcome> run_each(
    const Node& node, const std::vector<Lane>& lanes, const RunLanes& callee) {
  std::vector<Outcome> outcomes(lanes.size());
  Subset<Lane> branches;
  for (size_t i = 0; i < lanes.size(); ++i) {
    std::optional<std::vector<Lane>> elements = split_lists(node, lanes[i]);
    if (!elements) {
      outcomes[i] = fail(lanes[i], "the lists that 'each' names differ in length");
      continue;
    }
    for (Lane& element : *elements) {
      branches.add(i, std::move(element));
    }
  }
  const auto by_lane = run_branches(branches, lanes.size(), callee);
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (!outcomes[i].failure) {
      outcomes[i] = as_lists(node, by_lane[i]);
    }
  }
  return outcomes;
}

}  // namespace

std::vector<Outcome> run_modified(
    const Node& node, const std::vector<Lane>& lanes, const RunLanes& callee) {
  const RunLanes repeated = [&](const std::vector<Lane>& inner) {
    return node.repeat ? run_repeat(node, inner, callee) : callee(inner);
  };
  const RunLanes sampled = [&](const std::vector<Lane>& inner) {
    return node.samples > 0 ? run_samples(node, inner, repeated) : repeated(inner);
  };
  return node.each ? run_each(node, lanes, sampled) : sampled(lanes);
}

}  // namespace redraft
