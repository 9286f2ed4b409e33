#include "stages/train/examples.hpp"

#include "graph/attribution.hpp"

namespace redraft {

Examples::Examples(
    Model& model, const Node& node, std::vector<Input> targets, const std::vector<Item>& items)
    : node_name_(node.name), failures_(items.size()) {
  const Node target_reader{.name = "target", .inputs = std::move(targets)};
  Subset<Request> inputs;
  List wanted;
  for (size_t i = 0; i < items.size(); ++i) {
    const Lane lane{i, items[i].id, items[i].cells()};
    std::optional<Outcome> input = gather_inputs(node, lane, {});
    Outcome target = gather_inputs(target_reader, lane, {}).value();
    failures_[i] = blame(items[i].failure, input ? blame(input->failure, target.failure) : nullptr);
    if (input && !failures_[i]) {
      const Lane own = lane.into(node, std::move(*input));
      inputs.add(i, {input_for(node.model->component(), own), items[i].id});
      wanted.push_back(target.ports.empty() ? Value() : std::move(target.ports));
    }
  }
  inputs.scatter(model.examples(inputs.work, wanted), [&](size_t i, const Result& result) {
    note(i, result);
    for (const Value& example : result.ok() ? result.output["examples"].list() : List()) {
      requests_.add(i, {example.record(), items[i].id, 0, size()});
    }
  });
}

void Examples::train(
    Policy& policy,
    const Record& sampling,
    uint32_t flags,
    const Weigh& weigh,
    const std::function<uint64_t(size_t item, size_t example)>& seed) {
  std::vector<size_t> earlier(failures_.size());
  for (size_t i = 0; i < size() && seed; ++i) {
    const size_t item = requests_.positions[i];
    requests_.work[i].seed = seed(item, earlier[item]++);
  }
  requests_.scatter(
      policy.train(requests_.work, sampling, flags, weigh),
      [this](size_t i, const Result& result) { note(i, result); });
}

std::vector<int64_t> Examples::counts() const {
  std::vector<int64_t> counts(failures_.size());
  std::ranges::for_each(requests_.positions, [&](size_t item) { ++counts[item]; });
  return counts;
}

void Examples::note(size_t item, const Result& result) {
  if (!result.ok()) {
    failures_[item] = std::make_shared<Failure>(result.status, node_name_, result.message);
  }
}

}  // namespace redraft
