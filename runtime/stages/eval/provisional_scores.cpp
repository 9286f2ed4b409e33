#include "stages/eval/provisional_scores.hpp"

#include "stages/metric.hpp"

namespace redraft {

namespace {

bool is_provisional(const ItemRow& item, const std::string& metric, size_t place) {
  const Value& places = item.details["provisional"][metric];
  return !places.is_null() && std::ranges::count(places.list(), Value(place)) > 0;
}

/// The worst score in each metric that has one below 0.
using WorstScores = std::map<std::string, double>;

/// A bad reply has no keys, so in a metric on a record it is stored under the whole name.
double settled_score(const WorstScores& worst, const std::string& metric) {
  List others;
  for (const auto& [name, own] : worst) {
    if (is_within(name, metric)) {
      others.emplace_back(own);
    }
  }
  return score_of_bad_reply({}, others);
}

/// Returns whether any score changed.
bool lower_provisional(ItemRow& item, const WorstScores& worst) {
  const Value before = item.details["scores"];
  Record settled;
  for (const auto& [metric, stored] : before.record()) {
    List scores = score_list(stored);
    for (size_t place = 0; place < scores.size(); ++place) {
      if (is_provisional(item, metric, place)) {
        scores[place] = settled_score(worst, metric);
      }
    }
    settled.set(metric, stored.kind() == RD_LIST ? scores : scores.front());
  }
  item.details.set("scores", std::move(settled));
  return item.details["scores"] != before;
}

}  // namespace

void settle_provisional_scores(Database& database, const std::string& stage) {
  WorstScores worst;
  bool has_any = false;
  database.for_each_item(stage, [&](const ItemRow& item) {
    has_any = has_any || !item.details["provisional"].is_null();
    for (const auto& [metric, stored] : item.details["scores"].record()) {
      const List scores = score_list(stored);
      for (size_t place = 0; place < scores.size(); ++place) {
        if (scores[place].number() < 0 && !is_provisional(item, metric, place)) {
          worst[metric] = std::min(worst[metric], scores[place].number());
        }
      }
    }
  });
  if (!has_any || worst.empty()) {
    return;
  }

  constexpr size_t items_in_a_commit = 256;
  const std::vector<StageRow> stages = database.stages();
  std::vector<ItemRow> changed;
  const auto commit = [&] {
    database.commit(*find_named(stages, stage), std::exchange(changed, {}), {});
  };
  database.for_each_whole_item(stage, [&](ItemRow& item) {
    if (lower_provisional(item, worst)) {
      changed.push_back(std::move(item));
    }
    if (changed.size() == items_in_a_commit) {
      commit();
    }
    return true;
  });
  commit();
}

}  // namespace redraft
