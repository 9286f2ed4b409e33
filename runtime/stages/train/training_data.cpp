// A training stage's items: how many steps they make, their order, and their check before the run.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <redraft/cxx/random.hpp>

#include "base/console.hpp"
#include "base/subset.hpp"
#include "stages/train/overlap.hpp"
#include "stages/train/training.hpp"

namespace redraft {

namespace {

int64_t steps_in(double epochs, std::span<const Stage::Source> sources, int64_t batch) {
  double items = 0;
  for (const Stage::Source& source : sources) {
    items += static_cast<double>(source.dataset->count());
  }
  return std::llround(std::ceil(epochs * items / static_cast<double>(batch)));
}

}  // namespace

std::string TrainingStage::describe_mix() const {
  if (sources().size() == 1) {
    return {};
  }
  double weights = 0;
  for (const Source& source : sources()) {
    weights += source.weight;
  }
  std::vector<std::string> parts;
  for (const auto& [dataset, weight] : sources()) {
    const double drawn = static_cast<double>(steps_ * batch_) * weight / weights;
    const auto count = static_cast<double>(dataset->count());
    parts.push_back(
        count > 0
            ? fmt::format("{:.2f} passes over {} ({} items)", drawn / count, dataset->name, count)
            : fmt::format("{:.0f} items from {}", drawn, dataset->name));
  }
  return fmt::format("{}: {}", name(), fmt::join(parts, ", "));
}

int64_t TrainingStage::steps() const {
  return steps_ > 0 ? steps_ : steps_in(epochs_, sources(), batch_);
}

int64_t TrainingStage::steps_under(const Value& earlier) const {
  const Value& epochs = earlier["epochs"];
  return earlier["steps"].is_null()
             ? steps_in(epochs.is_null() ? 1 : epochs.number(), sources(), batch_)
             : earlier["steps"].integer();
}

bool TrainingStage::is_longer_than(const Value& earlier) const {
  return steps_under(earlier) > 0 && steps_under(earlier) < steps();
}

Value TrainingStage::with_todays_length(const Value& earlier) const {
  Record settings = earlier.record();
  if (is_longer_than(earlier)) {
    const Value today = table().value();
    settings.set("steps", today["steps"]);
    settings.set("epochs", today["epochs"]);
  } else if (steps_ > 0) {
    settings.set("steps", steps_under(earlier));
    settings.set("epochs", {});
  }
  return settings;
}

std::optional<int64_t> TrainingStage::first_step_at_another_rate(const StageRow& begun) const {
  const int64_t before = steps_under(begun.settings);
  for (int64_t step = 0; step < begun.step; ++step) {
    for (const auto& [model, optimizer] : trained_parts_.weights) {
      if (optimizer.learning_rate(step, before) != optimizer.learning_rate(step, steps())) {
        return step;
      }
    }
  }
  return std::nullopt;
}

DataOrder TrainingStage::data_order(uint64_t seed, int64_t already_drawn) const {
  std::vector<DataOrder::Part> parts;
  for (const Source& source : sources()) {
    parts.push_back({source.dataset->count(), source.weight});
  }
  return {parts, rd::derive(rd::derive(seed, name()), "order"), already_drawn};
}

std::set<DataOrder::Pick> TrainingStage::items_to_be_met(uint64_t seed) const {
  DataOrder order = data_order(seed, 0);
  std::set<DataOrder::Pick> picks;
  for (const int64_t draws = steps() * batch_; order.drawn() < draws;) {
    picks.insert(order.next());
  }
  return picks;
}

std::vector<Item> TrainingStage::fetch(const std::vector<DataOrder::Pick>& picks) const {
  std::vector<Item> items(picks.size());
  for (size_t part = 0; part < sources().size(); ++part) {
    Subset<int64_t> indexes;
    for (size_t i = 0; i < picks.size(); ++i) {
      if (picks[i].part == part) {
        indexes.add(i, picks[i].index);
      }
    }
    indexes.scatter(sources()[part].dataset->fetch(indexes.work), store_in(items));
  }
  return items;
}

std::vector<Item> TrainingStage::draw(DataOrder& order, const std::vector<int64_t>& places) const {
  std::vector<DataOrder::Pick> all(batch_);
  std::ranges::generate(all, [&] { return order.next(); });
  std::vector<DataOrder::Pick> picks;
  std::ranges::transform(places, std::back_inserter(picks), [&](int64_t i) { return all[i]; });
  return fetch(picks);
}

Examples TrainingStage::examples(
    const Session& session, size_t node, const std::vector<Item>& items) const {
  const TrainedNode& trained = trained_parts_.nodes[node];
  return {session.model(trained.model()), *trained.node, targets(), items};
}

void TrainingStage::screen(Session& session) {
  if (const std::string mix = describe_mix(); !mix.empty()) {
    console::info(mix);
  }
  refuse_overlap(*this, session.seed);
  for (size_t node = 0; node < trained_parts_.nodes.size(); ++node) {
    if (trained_parts_.nodes[node].takes_only_item_fields()) {
      screen_node(session, node);
    }
  }
}

void TrainingStage::screen_node(Session& session, size_t node) const {
  const std::set<DataOrder::Pick> to_be_met = items_to_be_met(session.seed);
  Policy policy(session.model(trained_parts_.nodes[node].model()).weights());
  constexpr size_t chunk = 64;
  Progress progress(name() + " (checking the data)", "items", std::ssize(to_be_met), 1);
  std::vector<ItemRow> faulty;
  int64_t checked = 0;
  for (auto next = to_be_met.begin(); next != to_be_met.end();) {
    const auto first = std::exchange(next, std::ranges::next(next, chunk, to_be_met.end()));
    const std::vector<Item> items = fetch({first, next});
    Examples checking = examples(session, node, items);
    checking.train(
        policy, sampling(node), flags(node) | RD_TRAIN_CHECK_ONLY, [](size_t, const rd_steps&) {});
    const std::vector<FailurePtr>& faults = checking.failures();
    for (size_t i = 0; i < items.size(); ++i) {
      if (faults[i]) {
        faulty.push_back(failed_row(0, items[i].id, *faults[i]));
        progress.note_failure(faulty.back());
      }
    }
    progress.show(checked += std::ssize(items));
  }

  if (faulty.size() == to_be_met.size()) {
    const std::string& first_reason = faulty.front().details["failure"]["message"].text();
    table().fail(
        fmt::format("the stage '{}' can train on none of its items: {}", name(), first_reason));
  }
  if (!faulty.empty()) {
    console::warn(
        fmt::format(
            "{}: {} of {} items cannot be trained on. Each still takes its place in a batch, adds "
            "nothing to the gradient, and is counted as failed",
            name(),
            faulty.size(),
            checked));
  }
}

}  // namespace redraft
