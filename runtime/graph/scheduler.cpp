#include "graph/scheduler.hpp"

#include <cstring>
#include <mutex>
#include <ranges>

#include "base/fields.hpp"
#include "base/subset.hpp"
#include "graph/attribution.hpp"
#include "graph/phases.hpp"

namespace redraft {

namespace {

/// For each level, the nodes that nothing reads after it.
std::vector<std::vector<size_t>> last_read_at(
    const Graph& graph, std::span<const Reference> wanted) {
  std::vector<size_t> last(graph.nodes.size());
  size_t level = 0;
  const auto note = [&](const Reference& reference) {
    if (reference.kind == Reference::Kind::node) {
      last[reference.node] = level;
    }
  };
  for (; level < graph.levels.size(); ++level) {
    for (const size_t node : graph.levels[level]) {
      last[node] = level;
      graph.nodes[node].for_each_reference(note);
    }
  }
  for (const Reference& reference : wanted) {
    reference.for_each_leaf(note);
  }
  std::vector<std::vector<size_t>> nodes(level + 1);
  for (size_t node = 0; node < last.size(); ++node) {
    nodes[last[node]].push_back(node);
  }
  return nodes;
}

/// The parts of each root's LaneResult that a window's graphs, called ones too, add to while their
/// nodes run at once.
struct LaneNotes {
  std::mutex mutex;
  std::map<size_t, std::map<std::string, Outcome>> noted;
  std::map<size_t, std::set<std::string>> passed_over;
};

/// One window in one graph.
class GraphRun {
 public:
  GraphRun(
      const Scheduler& scheduler,
      const Graph& graph,
      std::string prefix,
      const std::vector<Lane>& lanes,
      LaneNotes& notes,
      const Hold& hold)
      : scheduler_(scheduler),
        notes_(notes),
        graph_(graph),
        prefix_(std::move(prefix)),
        lanes_(lanes),
        outcomes_(lanes.size(), Outcomes(graph.nodes.size())),
        turns_(graph.nodes.size()),
        holds_(graph.nodes.size()) {
    // A hold may be a null pointer that has a deleter.
    for (size_t node = 0; node < holds_.size() && hold.use_count() > 0; ++node) {
      const std::string path = prefix_ + graph.nodes[node].name;
      const auto is_in_node = [&](const std::string& tested) { return is_within(tested, path); };
      holds_[node] =
          std::ranges::any_of(scheduler.tested | std::views::keys, is_in_node) ? hold : nullptr;
    }
  }

  Task<std::vector<LaneResult>> run(std::span<const Reference> wanted) {
    const std::vector<std::vector<size_t>> to_drop = last_read_at(graph_, wanted);
    const std::vector<std::vector<size_t>> levels = levels_by_phase(graph_);
    for (size_t level = 0; level < levels.size(); ++level) {
      co_await run_level(levels[level]);
      for (Outcomes& lane : outcomes_) {
        std::ranges::for_each(to_drop[level], [&](size_t node) { lane[node].ports = {}; });
      }
    }
    std::vector<LaneResult> results;
    results.reserve(lanes_.size());
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      results.push_back(result_of(lane, wanted));
    }
    co_return results;
  }

  auto turns() { return turns_ | std::views::join; }

 private:
  /// The nodes of one device keep their order, which is the one that swaps least.
  Task<> run_level(const std::vector<size_t>& level) {
    std::map<Device, std::vector<size_t>> by_device;
    std::vector<Task<>> tasks;
    for (const size_t node : level) {
      if (const ModelSpec* weights = first_on_device(graph_.nodes[node])) {
        by_device[weights->choice.device].push_back(node);
      } else {
        tasks.push_back(run_node(node));
      }
    }
    for (std::vector<size_t>& nodes : by_device | std::views::values) {
      tasks.push_back(run_in_order(std::move(nodes)));
    }
    return all(std::move(tasks));
  }

  Task<> run_in_order(std::vector<size_t> nodes) {
    for (const size_t node : nodes) {
      co_await run_node(node);
    }
  }

  Task<> run_node(size_t index) {
    const Node& node = graph_.nodes[index];
    Subset<Lane> ready;
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      std::optional<Outcome> inputs = gather_inputs(node, lanes_[lane], outcomes_[lane]);
      if (inputs && inputs->failure) {
        outcomes_[lane][index].failure = inputs->failure;
      } else if (inputs) {
        ready.add(lane, lanes_[lane].into(node, std::move(*inputs)));
      }
    }
    Hold hold = std::move(holds_[index]);
    const bool is_called_once = !node.repeat && node.versus.empty();
    const RunLanes callee = [&](const std::vector<Lane>& lanes) {
      return node.model != nullptr
                 ? call_model(node, lanes, turns_[index])
                 : call_graph(
                       node, lanes, turns_[index], is_called_once ? std::move(hold) : Hold(hold));
    };
    const std::string path = prefix_ + node.name;
    const auto& lists = scheduler_.score_lists;
    const ScoreLists scores = lists && lists->contains(path) ? lists->at(path) : ScoreLists();
    const PassOver pass_over = [this](const Lane& sample) {
      const std::scoped_lock lock(notes_.mutex);
      notes_.passed_over[sample.root].insert(sample.path);
    };
    Outcomes outcomes = co_await run_modified(node, scores, ready.work, callee, pass_over);
    ready.scatter(std::move(outcomes), [&](size_t lane, Outcome outcome) {
      outcomes_[lane][index] = std::move(outcome);
    });
  }

  Task<Outcomes> call_model(
      const Node& node, const std::vector<Lane>& lanes, std::vector<Turn>& turns) const {
    Outcomes outcomes(lanes.size());
    std::map<size_t, Subset<Lane>> windows;
    for (size_t i = 0; i < lanes.size(); ++i) {
      outcomes[i].failure = lanes[i].obstacle();
      if (!outcomes[i].failure) {
        windows[lanes[i].root / scheduler_.roots_in_window].add(i, lanes[i]);
      }
    }
    const std::string path = prefix_ + node.name;
    std::vector<Answer> answers(lanes.size());
    std::vector<Task<>> calls;
    for (const Subset<Lane>& window : windows | std::views::values) {
      calls.push_back(ask_model(node, path, window, answers));
    }
    co_await all(std::move(calls));

    for (size_t i = 0; i < lanes.size(); ++i) {
      if (const Lane& lane = lanes[i]; !outcomes[i].failure) {
        Answer& answer = answers[i];
        turns.push_back(take_turn(path, lane, answer));
        const Value memory = answer.memory;
        outcomes[i] = outcome_of(node, lane, std::move(answer), scheduler_.tested.contains(path));
        outcomes[i].memory = memory;
      }
      outcomes[i].memory = outcomes[i].memory.is_null() ? lanes[i].memory : outcomes[i].memory;
    }
    co_return outcomes;
  }

  Turn take_turn(const std::string& path, const Lane& lane, Answer& answer) const {
    Turn turn{lane.root, path, lane.path, lane.round, {answer.status, {}, answer.message}};
    turn.rollouts = std::move(answer.rollouts);
    if (scheduler_.keep) {
      turn.result.output = scheduler_.keep(lane, answer);
    }
    if (scheduler_.keep && !answer.transcript.is_null()) {
      const Result whole{answer.status, {{"transcript", answer.transcript}}};
      turn.transcript = scheduler_.keep(lane, whole)["transcript"];
    }
    if (scheduler_.watch) {
      scheduler_.watch(turn);
    }
    return turn;
  }

  Task<> ask_model(
      const Node& node,
      const std::string& path,
      const Subset<Lane>& lanes,
      std::vector<Answer>& answers) const {
    auto given = scheduler_.stand_in ? scheduler_.stand_in(path, lanes.work) : std::nullopt;
    if (!given) {
      std::vector<Request> requests;
      requests.reserve(lanes.work.size());
      for (const Lane& lane : lanes.work) {
        requests.push_back(
            {.input = input_for(node.model->component(), lane),
             .id = lane.id,
             .seed = lane.seed.value,
             .positional_seed = lane.seed.positional,
             .memory = node.remembers && lane.memory.is_null() ? List() : lane.memory});
      }
      const auto tested = scheduler_.tested.find(path);
      const Testing* testing = tested != scheduler_.tested.end() ? &tested->second : nullptr;
      given = co_await scheduler_.ask(*node.model, path, std::move(requests), testing);
    }
    lanes.scatter(std::move(*given), store_in(answers));
  }

  Task<Outcomes> call_graph(
      const Node& node, const std::vector<Lane>& lanes, std::vector<Turn>& turns, Hold hold) const {
    const Graph& callee = *node.graph;
    GraphRun inner(
        scheduler_, callee, prefix_ + node.name + ".", lanes, notes_, std::exchange(hold, {}));
    std::vector<LaneResult> results = co_await inner.run(callee.outputs);
    std::ranges::move(inner.turns(), std::back_inserter(turns));
    Outcomes outcomes(lanes.size());
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      LaneResult& result = results[lane];
      Outcome& outcome = outcomes[lane];
      outcome.failure = result.fault ? result.fault : result.bad_reply;
      for (size_t i = 0; i < callee.outputs.size(); ++i) {
        const std::string& port = callee.output_names[i];
        outcome.ports.set(port, std::move(result.readings[i].value));
        outcome.origins[port] = origin_of(callee.outputs[i], lanes[lane], inner.outcomes_[lane]);
        if (outcome.failure || result.readings[i].failure) {
          outcome.by_port[port] = result.readings[i].failure;
        }
      }
      outcome.memory = inner.memory_of(lane);
      note_ports(node, lanes[lane], outcome);
    }
    co_return outcomes;
  }

  Value memory_of(size_t lane) const {
    const Value& before = lanes_[lane].memory;
    Record memory = fields_of(before);
    for (size_t node = 0; node < graph_.nodes.size(); ++node) {
      if (const Value& own = outcomes_[lane][node].memory; !own.is_null()) {
        memory.set(graph_.nodes[node].name, own);
      }
    }
    return memory.empty() ? Value() : std::move(memory);
  }

  void note_ports(const Node& node, const Lane& lane, const Outcome& outcome) const {
    const auto ports = scheduler_.noted.find(prefix_ + node.name);
    if (ports == scheduler_.noted.end()) {
      return;
    }
    const std::scoped_lock lock(notes_.mutex);
    Outcome& noted = notes_.noted[lane.root][lane.path];
    noted.failure = outcome.failure;
    for (const std::string& port : ports->second) {
      noted.ports.set(port, outcome.ports[port]);
      noted.by_port[port] = outcome.failure_of(port);
    }
  }

  LaneResult result_of(size_t lane, std::span<const Reference> wanted) const {
    LaneResult result;
    for (const Reference& reference : wanted) {
      result.readings.push_back(read(reference, lanes_[lane], outcomes_[lane]));
    }
    const auto note = [&](const FailurePtr& failure) {
      FailurePtr& kept = failure && failure->tested ? result.bad_reply : result.fault;
      kept = blame(kept, failure);
    };
    for (const Outcome& outcome : outcomes_[lane]) {
      note(outcome.failure);
      std::ranges::for_each(outcome.by_port | std::views::values, note);
    }
    return result;
  }

  const Scheduler& scheduler_;
  LaneNotes& notes_;
  const Graph& graph_;
  std::string prefix_;
  const std::vector<Lane>& lanes_;
  std::vector<Outcomes> outcomes_;        // By lane, then by node.
  std::vector<std::vector<Turn>> turns_;  // By node, as nodes run at once.
  std::vector<Hold> holds_;               // By node, until it has run.
};

}  // namespace

List sound_values(std::span<const LaneResult> results, size_t reading) {
  List values;
  for (const LaneResult& result : results) {
    if (!result.readings[reading].failure) {
      values.push_back(result.readings[reading].value);
    }
  }
  return values;
}

Task<std::vector<Answer>> Scheduler::ask(
    const ModelSpec& model,
    const std::string& path,
    std::vector<Request> requests,
    const Testing* testing) const {
  const auto loaded = models.find(&model);
  return loaded != models.end() ? loaded->second->call(path, std::move(requests), testing)
                                : forward(model, path, std::move(requests), testing);
}

Task<std::vector<LaneResult>> Scheduler::run(
    const Graph& graph,
    const std::vector<Lane>& lanes,
    std::span<const Reference> wanted,
    Hold hold) const {
  LaneNotes notes;
  GraphRun whole(*this, graph, "", lanes, notes, std::exchange(hold, {}));
  std::vector<LaneResult> results = co_await whole.run(wanted);
  const auto result_at = [&](size_t root) -> LaneResult& {
    return results[std::ranges::lower_bound(lanes, root, {}, &Lane::root) - lanes.begin()];
  };
  for (Turn& turn : whole.turns()) {
    result_at(turn.root).turns.push_back(std::move(turn));
  }
  for (auto& [root, noted] : notes.noted) {
    result_at(root).noted = std::move(noted);
  }
  for (auto& [root, paths] : notes.passed_over) {
    result_at(root).passed_over = std::move(paths);
  }
  for (LaneResult& result : results) {
    std::ranges::sort(result.turns, [](const Turn& one, const Turn& other) {
      return strverscmp(one.path.c_str(), other.path.c_str()) < 0;  // So [2] comes before [10].
    });
  }
  co_return results;
}

}  // namespace redraft
