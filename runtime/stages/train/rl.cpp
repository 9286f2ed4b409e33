#include "stages/train/rl.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/scale.hpp"
#include "stages/train/kept_groups.hpp"
#include "stages/train/node_updates.hpp"
#include "stages/train/pooling.hpp"

namespace redraft {

namespace {

/// The places in the stage's order of the items that have a group which is not flat.
std::set<int64_t> informative_items(const std::vector<std::vector<Group>>& by_learner) {
  std::set<int64_t> positions;
  for (const Group& group : by_learner | std::views::join) {
    if (!group.is_flat()) {
      positions.insert(group.position);
    }
  }
  return positions;
}

/// Leaves the groups that are not flat, of the first `count` items that have one.
void keep_informative(std::vector<std::vector<Group>>& by_learner, int64_t count) {
  const std::set<int64_t> items = informative_items(by_learner);
  const auto surplus = std::ranges::next(items.begin(), count, items.end());
  for (std::vector<Group>& groups : by_learner) {
    std::erase_if(groups, [&](const Group& group) {
      return group.is_flat() || (surplus != items.end() && group.position >= *surplus);
    });
  }
}

}  // namespace

RlStage::RlStage(const Setting& table, const StageScope& scope)
    : TrainingStage(
          table,
          scope,
          {"group",
           "dynamic_sampling",
           "updates",
           "passes",
           "lowest",
           "max_failed",
           "nodes",
           "staleness"},
          {"rewards",
           "advantage",
           "credit",
           "teacher",
           "sampler",
           "objective",
           "clip",
           "importance_limit",
           "kl",
           "overlong",
           "sampling"}),
      group_(table.integer_or("group", 8, 1, 100'000)),
      updates_(table.integer_or("updates", 1, 1, batch())),
      passes_(table.integer_or("passes", 1)),
      staleness_(table.integer_or("staleness", 0, 0, 64)) {
  if (const Setting* dynamic = table.find("dynamic_sampling")) {
    dynamic->allow_only("'dynamic_sampling'", {"max_rounds"});
    sampling_rounds_ = dynamic->integer_or("max_rounds", 4);
    if (staleness_ > 0) {
      dynamic->fail(
          "with 'staleness', a step's items are drawn before it is known how many the last one "
          "needed; leave one of the two out");
    }
  }
  read_rewards();
  const GraphTypes types(graph(), {.open = true});
  const DependenceWalk dependence(graph());
  // A reward may be a list that `samples` or `each` gave, with a score for each of them.
  for (NamedReward& reward : rewards_) {
    for (size_t levels = dependence.of(reward.port).axes.size(); levels > 0; --levels) {
      reward.type = reward.type.list_of();
    }
  }
  RlStage::check(types);
  refuse_shared_weights();
  for (const TrainedNode& node : trained_parts().nodes) {
    learners_.emplace_back(node, trained_parts(), rewards_, graph(), dependence, scope);
  }
  check_learners();
}

void RlStage::read_rewards() {
  const GraphScales scales(graph());
  for (const TrainedNode& node : trained_parts().nodes) {
    const Setting own = node.table.table_or_empty("rewards");
    for (const Setting& given : own.entries()) {
      const Reference port = reference(given);
      if (const NamedReward* known = find_named(rewards_, given.name); known == nullptr) {
        scales_.set(given.name, scales.of(port));
        rewards_.push_back({given.name, port, lowest(given.name, scales_[given.name])});
        add_scored(port, lowest(given.name, {}));
      } else if (known->port.text != port.text) {
        given.fail(
            fmt::format(
                "another node's reward '{}' is {}; a name is one curve, so give this one another",
                given.name,
                known->port.text));
      }
    }
  }
  check_lowest(names_of(rewards_));
}

void RlStage::check_learners() const {
  for (const Learner& learner : learners_) {
    if (group_ == 1 && learner.advantage && !learner.credit().has_siblings()) {
      table().at("group").fail_expecting(
          fmt::format(
              "at least 2, or '{}' has nothing to be compared with", learner.node().path()));
    }
    if (learner.teacher && sampling_rounds_ > 0) {
      table().at("dynamic_sampling").fail("a teacher teaches in flat groups too; leave this out");
    }
  }
  const auto loops = [](const Learner& learner) { return learner.credit().is_in_a_loop(); };
  const bool is_for_another =
      table().text_or("credit", "") == "turn" && std::ranges::any_of(learners_, loops);
  for (const Learner& learner : learners_) {
    const Setting& own = learner.node().table;
    if (own.text_or("credit", "") == "turn" && !loops(learner) && !is_for_another) {
      own.at("credit").fail(
          fmt::format(
              R"(credit = "turn" is for a node within 'repeat', which '{}' is not)",
              learner.node().path()));
    }
  }
}

/// A judge that learned along with the policy would stop being a judge.
void RlStage::refuse_shared_weights() const {
  const std::vector<const ModelSpec*> trained = trained_models();
  for_each_model_node(graph(), [&](const Node& node, const std::string& path) {
    const ModelSpec& weights = node.model->weights();
    if (std::ranges::count(trained_parts().nodes, path, &TrainedNode::path) == 0 &&
        std::ranges::count(trained, &weights) > 0 && !node.model->base_weights) {
      throw UsageError(
          node.where,
          fmt::format(
              R"(the node '{0}' uses the weights of '{1}', which the stage '{2}' trains; give it )"
              R"(a model with backend = "{1}.base", their frozen start, or add it to 'train')",
              path,
              weights.name,
              name()));
    }
  });
}

void RlStage::check(const GraphTypes& types) const {
  for (const NamedReward& reward : rewards_) {
    types.expect(reward.port, reward.type, "the reward '" + reward.name + "'");
  }
}

std::string RlStage::describe() const {
  const auto methods = learners_ | std::views::transform(&Learner::describe);
  return describe_training(fmt::format(" x {}, {}", group_, fmt::join(methods, "; ")));
}

std::vector<const ModelSpec*> RlStage::models() const {
  std::vector<const ModelSpec*> models = Stage::models();
  for (const Learner& learner : learners_) {
    if (learner.teacher) {
      models.push_back(&learner.teacher->model());
    }
    if (learner.sampler) {
      models.push_back(&learner.sampler->model());
    }
  }
  return models;
}

std::vector<const Choice*> RlStage::components() const {
  std::vector<const Choice*> components = Stage::components();
  for (const Learner& learner : learners_) {
    if (learner.advantage) {
      components.push_back(&learner.advantage->choice());
    }
  }
  return components;
}

std::vector<Choice*> RlStage::advantages() {
  std::vector<Choice*> choices;
  for (Learner& learner : learners_) {
    if (learner.advantage) {
      choices.push_back(&learner.advantage->choice());
    }
  }
  return choices;
}

bool RlStage::needs_reference(size_t weights) const {
  return std::ranges::any_of(learners_, [&](const Learner& learner) {
    return learner.node().weights == weights && learner.objective().kl > 0;
  });
}

std::map<std::string, Testing> RlStage::testing() const {
  std::map<std::string, Testing> nodes;
  for (const TrainedNode& node : trained_parts().nodes) {
    nodes[node.path()] = {node.table.find("sampling"), true};
  }
  return nodes;
}

std::vector<Phase> RlStage::phases() const {
  std::vector<Phase> phases = graph_phases(window_size(batch(), 1), group_);
  for (const Learner& learner : learners_) {
    if (learner.sampler && learner.sampler->model().is_on_device()) {
      const auto own = std::ranges::find(phases, learner.node().path(), &Phase::path);
      phases.insert(own, {&learner.sampler->model(), "(sampler)"});
    }
    if (learner.teacher && learner.teacher->model().component().uses_device) {
      const Workload scoring{.items = batch() * group_, .groups = batch()};
      phases.push_back({&learner.teacher->model(), "(teacher)", scoring, learner.sampling()});
    }
  }
  const int64_t items_in_update = (batch() + updates_ - 1) / updates_;
  for (size_t node = 0; node < learners_.size(); ++node) {
    const std::string& path = learners_[node].node().path();
    Workload turns{.items = 0, .groups = 0};
    for (const Phase& phase : phases_of(graph(), items_in_update * group_, items_in_update)) {
      turns.items += phase.path == path ? phase.workload.items : 0;
      turns.groups += phase.path == path ? phase.workload.groups : 0;
    }
    add_update(phases, node, turns);
  }
  return phases;
}

void RlStage::load(Session& session) {
  Stage::load(session);
  for (Learner& learner : learners_) {
    if (learner.advantage) {
      learner.advantage->load(session.threads);
    }
    if (learner.sampler && session.is_on_rank_0) {
      learner.sampler->require_able(session.model(learner.sampler->model()).weights());
    }
  }
}

void RlStage::review(const TrainingStep& step) {
  for (Learner& learner : learners_) {
    learner.review(step, step.index + 1 >= steps());
  }
}

/// The nodes that share the weights add their gradients, each over its own divisor.
void RlStage::learn(TrainingStep& step, size_t weights, Experience& experience) const {
  std::vector<NodeUpdates> nodes;
  for (size_t node = 0; node < learners_.size(); ++node) {
    if (learners_[node].node().weights == weights) {
      nodes.emplace_back(
          learners_[node], step.policies[weights], experience.groups[node], updates_);
    }
  }
  const auto has_gradient = [&](int64_t turn) {
    return std::ranges::any_of(
        nodes, [&](const NodeUpdates& one) { return one.has_gradient(turn % updates_); });
  };
  int64_t last = passes_ * updates_ - 1;
  while (last > 0 && !has_gradient(last)) {
    --last;
  }
  for (int64_t turn = 0; turn < passes_ * updates_; ++turn) {
    const int64_t part = turn % updates_;
    double divisor = 0;
    double lag = 0;
    for (NodeUpdates& own : nodes) {
      divisor = divisor > 0 ? divisor : own.divisor(part);
      lag = std::max(lag, own.objective().lag(step.index, turn == last));
      own.accumulate(part, divisor);
    }
    if (has_gradient(turn)) {
      const double norm = update(step, weights, divisor, lag);
      std::ranges::for_each(nodes, [&](NodeUpdates& own) { own.note_update(norm); });
    }
  }
  for (const NodeUpdates& own : nodes) {
    own.report(step);
  }
}

void RlStage::take_step(TrainingStep& step) {
  Experience experience{std::vector<std::vector<Group>>(learners_.size())};
  for (const NamedReward& reward : rewards_) {
    experience.totals.push_back({step.index, reward.name, 0, 0});
  }
  const Adapters adapters = publish(step);
  sample(step, adapters, experience);
  for (int64_t round = 1;
       round < sampling_rounds_ && std::ssize(informative_items(experience.groups)) < batch();
       ++round) {
    sample(step, adapters, experience);
  }
  for (size_t node = 0; node < learners_.size(); ++node) {
    if (const std::optional<Sampler>& sampler = learners_[node].sampler;
        sampler && adapters[node]) {
      sampler->check(step.policies[learners_[node].node().weights], *adapters[node]);
    }
  }

  pool_totals(step, experience.totals);
  for (MetricRow& total : experience.totals) {
    total.mean *= share(1, total.n);
    step.scores.push_back(total);
  }
  for (size_t node = 0; node < learners_.size() && step.context.team.rank() == 0; ++node) {
    learners_[node].report(step, experience.groups[node]);
  }

  if (sampling_rounds_ > 0) {
    keep_informative(experience.groups, batch());
  }
  for (size_t node = 0; node < learners_.size(); ++node) {
    learners_[node].assess(step, experience.groups[node]);
  }
  if (keeps_groups(step.index, steps())) {
    step.kept_groups =
        keep_groups(experience.groups.front(), step, learners_.front().reward_names());
  }
  for (size_t weights = 0; weights < trained_parts().weights.size(); ++weights) {
    learn(step, weights, experience);
  }
}

}  // namespace redraft
