#include "stages/train/sft.hpp"

#include <fmt/format.h>

#include <numeric>
#include <redraft/cxx/random.hpp>

#include "stages/train/pooling.hpp"

namespace redraft {

SftStage::SftStage(const Setting& table, const StageScope& scope)
    : TrainingStage(table, scope, {"target"}), reduction_(Reduction::parse(table)) {
  if (trained_parts().nodes.size() > 1) {
    table.at("train").fail("SFT trains one node on its own targets; give each node a stage");
  }
  if (!trained().takes_only_item_fields()) {
    trained().key.fail(
        "SFT runs no other node, so the trained one must be in the stage's own graph and take its "
        "inputs from the item; give the stage a graph of that one node");
  }
  const std::vector<Port>& outputs = trained().model().component().outputs;
  const Setting& target = table.at("target");
  target.allow_only("'target', whose keys name the trained node's outputs,", names_of(outputs));
  if (target.entries().empty()) {
    target.fail("'target' needs at least one output");
  }
  for (const Setting& entry : target.entries()) {
    targets_.push_back({*find_named(outputs, entry.name), reference(entry)});
    targets_.back().from.for_each_leaf([&](const Reference& leaf) {
      if (leaf.kind == Reference::Kind::node) {
        entry.fail(fmt::format(R"(a target comes from the item, as in "item.{}")", entry.name));
      }
    });
  }
}

std::vector<Phase> SftStage::phases() const {
  std::vector<Phase> phases;
  add_update(phases, 0, {.items = batch(), .groups = batch()});
  return phases;
}

void SftStage::check(const GraphTypes& types) const {
  for (const Input& target : targets_) {
    const bool is_label =
        target.port.type == Type("bool") && target.from.kind == Reference::Kind::item;
    const Type wanted = is_label ? Type("scalar") : target.port.type;
    types.expect(target.from, wanted, "the target '" + target.port.name + "'");
  }
}

void SftStage::take_step(TrainingStep& step) {
  const ranks::Team& team = step.context.team;
  const int64_t first = step.order.drawn();
  const std::vector<int64_t> places = team.share_of(batch());
  const std::vector<Item> items = draw(step.order, places);
  Examples demonstrations = examples(step.context.session, 0, items);

  // An example's seed comes from its place in the whole batch, on any number of ranks.
  std::vector<double> before(batch() + 1);
  const std::vector<int64_t> counts = demonstrations.counts();
  for (size_t i = 0; i < places.size(); ++i) {
    before[places[i] + 1] = static_cast<double>(counts[i]);
  }
  before = team.all_reduce(before);
  std::partial_sum(before.begin(), before.end(), before.begin());
  const auto seed_of = [&](size_t item, size_t example) {
    const uint64_t of_step = rd::derive(seed(step.context.session), step.index);
    return rd::derive(of_step, static_cast<size_t>(before[places[item]]) + example);
  };

  std::vector<LossTerms> terms(demonstrations.size());
  const Weigh weigh = [&](size_t position, const rd_steps& steps) {
    terms[position] = weigh_demonstration(reduction_, steps);
  };
  demonstrations.train(step.policies.front(), sampling(0), 0, weigh, seed_of);

  const std::vector<FailurePtr>& failures = demonstrations.failures();
  MetricRow loss{step.index, "loss", 0, 0};
  for (size_t i = 0; i < items.size(); ++i) {
    ++(failures[i] ? loss.failed : loss.n);
    if (failures[i]) {
      step.note_failure(first + places[i], items[i].id, *failures[i]);
    }
  }
  double divisor = 0;
  for (const LossTerms& example : terms) {
    loss.mean += example.loss;
    divisor += example.steps > 0 ? reduction_.divisor(example.steps) : 0;
  }
  pool_totals(step, {&loss, 1});
  divisor = team.all_reduce({divisor}).front();
  if (divisor > 0) {
    loss.mean /= divisor;
    step.note("gradient_norm", update(step, 0, divisor));
  }
  step.scores.push_back(loss);
}

}  // namespace redraft
