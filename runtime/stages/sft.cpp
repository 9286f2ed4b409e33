#include "stages/sft.hpp"

#include <fmt/format.h>

#include <redraft/cxx/random.hpp>

#include "graph/subset.hpp"

namespace redraft {

SftStage::SftStage(const Setting& table, const StageScope& scope)
    : TrainingStage(table, scope, {"target"}) {
  if (!takes_only_item_fields()) {
    train_key().fail(
        "SFT runs no other node, so the trained one must be in the stage's own graph and take its "
        "inputs from the item; give the stage a graph of that one node");
  }
  const std::vector<Port>& outputs = trained().model->component().outputs;
  const Setting& target = table.at("target");
  target.allow_only("'target', whose keys name the trained node's outputs,", names_of(outputs));
  for (const Setting& entry : target.entries()) {
    targets_.push_back({*find_named(outputs, entry.name), reference(entry)});
    targets_.back().from.for_each_leaf([&](const Reference& leaf) {
      if (leaf.kind == Reference::Kind::node) {
        entry.fail(fmt::format(R"(a target comes from the item, as in "item.{}")", entry.name));
      }
    });
  }
}

void SftStage::check(const GraphTypes& types) const {
  for (const Input& target : targets_) {
    types.expect(target.from, target.port.type, "the target '" + target.port.name + "'");
  }
}

Reading SftStage::target(const Item& item) const {
  const Node gatherer{.name = "target", .inputs = targets_};
  Outcome gathered = gather_inputs(gatherer, {0, item.id, item.fields}, {}).value();
  return {std::move(gathered.ports), gathered.failure};
}

void SftStage::take_step(TrainingStep& step) {
  const int64_t first = step.order.drawn();
  const std::vector<Item> items = draw(step.order, batch());
  std::vector<FailurePtr> failures;
  Subset<Request> requests;
  for (const Examples& item : examples(step.session, items)) {
    const size_t i = failures.size();
    const uint64_t item_seed = rd::derive(seed(step.session), first + i);
    for (const Value& record : item.records) {
      requests.add(i, {record.record(), items[i].id, item_seed, requests.work.size()});
    }
    failures.push_back(item.failure);
  }

  std::vector<LossTerms> terms(requests.work.size());
  const Weigh weigh = [&](size_t position, const rd_steps& steps) {
    terms[position] = weigh_demonstration(reduction(), steps);
  };
  requests.scatter(
      step.policy.train(requests.work, sampling(), 0, weigh), [&](size_t i, const Result& result) {
        if (!result.ok()) {
          failures[i] = std::make_shared<Failure>(result.status, trained().name, result.message);
        }
      });

  MetricRow loss{step.index, "loss", 0, 0};
  for (size_t i = 0; i < items.size(); ++i) {
    ++(failures[i] ? loss.failed : loss.n);
    if (failures[i]) {
      step.note_failure(first + static_cast<int64_t>(i), items[i].id, *failures[i]);
    }
  }
  LossTerms total;
  double divisor = 0;
  for (const LossTerms& example : terms) {
    total += example;
    divisor += example.steps > 0 ? reduction().divisor(example.steps) : 0;
  }
  if (divisor > 0) {
    loss.mean = total.loss / divisor;
    step.note("gradient_norm", update(step, divisor));
  }
  step.scores.push_back(loss);
}

}  // namespace redraft
