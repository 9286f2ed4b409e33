#include "report/paired.hpp"

#include <fmt/format.h>

#include <map>
#include <ranges>

#include "base/fields.hpp"
#include "base/json.hpp"
#include "catalog/identity.hpp"
#include "report/stage_facts.hpp"
#include "report/summary.hpp"
#include "stages/metric.hpp"

namespace redraft {

namespace {

using Score = ScoredItems::Score;

Score mean_score(const Value& scores, std::string macro_class) {
  const List values = score_list(scores);
  Score score{0, static_cast<double>(values.size()), std::move(macro_class)};
  for (const Value& value : values) {
    score.mean += value.number() / score.count;
  }
  return score;
}

/// A bad reply has no keys, so in a metric on a record it may be stored under the whole name. It
/// must still pair with each part, or the differences would leave it out.
void spread_over_parts(std::map<std::string, ScoredItems::Metric>& metrics) {
  std::set<std::string> wholes;
  for (auto& [name, part] : metrics) {
    for (const auto& [whole_name, whole] : metrics) {
      if (is_part_of(name, whole_name)) {
        wholes.insert(whole_name);
        const auto either = [](const auto& own, const auto& other) { return own ? own : other; };
        std::ranges::transform(part.scores, whole.scores, part.scores.begin(), either);
      }
    }
  }
  std::erase_if(metrics, [&](const auto& metric) { return wholes.contains(metric.first); });
}

/// Which items are paired, whatever their scores.
struct Pairs {
  Pairs(std::span<const ItemContent> baseline, std::span<const ItemContent> other) {
    Pairing pairing = pair_items(other, baseline);
    partners = std::move(pairing.partners);
    int64_t different_prompts = 0;
    for (size_t i = 0; i < other.size(); ++i) {
      if (partners[i]) {
        paired.push_back(i);
        different_prompts +=
            baseline[*partners[i]].hash_of("prompt") != other[i].hash_of("prompt") ? 1 : 0;
      }
    }
    counts = {
        {"pairs", paired.size()},
        {"different_prompts", different_prompts},
        {"different_fields", Record({pairing.differing.begin(), pairing.differing.end()})},
        {"ambiguous", pairing.ambiguous},
        {"only_in_baseline", baseline.size() - paired.size()},
        {"only_here", other.size() - paired.size()}};
  }

  std::vector<std::optional<size_t>> partners;  ///< For each of the other's, one of the baseline's.
  std::vector<size_t> paired;                   ///< Those that have one.
  Record counts;
};

/// The cluster of the pair that each of the other's items is in: its own, or else its partner's.
std::vector<std::string> clusters_of_pairs(
    const Pairs& pairs, const ScoredItems& baseline, const ScoredItems& other) {
  std::vector<std::string> clusters = other.clusters;
  for (const size_t i : pairs.paired) {
    if (const std::optional<size_t>& partner = pairs.partners[i]; partner && clusters[i].empty()) {
      clusters[i] = baseline.clusters[*partner];
    }
  }
  return clusters;
}

/// F1 and its like are no means of items, so each side's is computed again over the pairs.
Record predicted_differences(
    const ScoredItems::Predicted& from,
    const ScoredItems::Predicted& to,
    const Pairs& pairs,
    std::span<const size_t> items,
    std::span<const std::string> clusters) {
  std::vector<PredictedItem> before;
  std::vector<PredictedItem> after;
  for (const size_t i : items) {
    const std::optional<size_t>& partner = pairs.partners[i];
    if (partner && !from.items[*partner].predictions.empty() && !to.items[i].predictions.empty()) {
      before.push_back({from.items[*partner].predictions, clusters[i]});
      after.push_back({to.items[i].predictions, clusters[i]});
    }
  }
  return classification_differences(from.classifier.value(), before, to.classifier.value(), after);
}

/// The differences in a metric that both sides have.
class Differences {
 public:
  Differences(const ScoredItems::Metric& from, const ScoredItems::Metric& to, const Pairs& pairs)
      : from_(from), to_(to), pairs_(pairs) {
    Interval extent = from.scale.value_or(empty_interval).with(to.scale.value_or(empty_interval));
    bool is_zero_or_one = true;
    for_each_pair(pairs.paired, [&](const Score& before, const Score& after, size_t /*item*/) {
      for (const double mean : {before.mean, after.mean}) {
        extent = extent.with({mean, mean});
        is_zero_or_one = is_zero_or_one && (mean == 0 || mean == 1);
      }
    });
    limits_ = {extent.low - extent.high, extent.high - extent.low};
    is_scale_ = (from.scale && to.scale) || is_zero_or_one;
  }

  /// Null when none of those items has a score on both sides.
  Value figure(std::span<const size_t> items, std::span<const std::string> clusters) const {
    Estimate estimate;
    for_each_pair(items, [&](const Score& before, const Score& after, size_t item) {
      // A pair weighs as many scores as it has, as an item does in a mean.
      const double weight = before.count + after.count;
      estimate.add(
          after.macro_class, {weight * (after.mean - before.mean), weight}, clusters[item]);
    });
    if (estimate.classes.empty()) {
      return {};
    }
    const Record all =
        estimate.to_record(is_scale_ ? std::optional(limits_) : std::nullopt, limits_);
    return Record{{"mean", all["mean"]}, {"interval", all["interval"]}, {"n", all["n"]}};
  }

 private:
  template <class Visit>
  void for_each_pair(std::span<const size_t> items, Visit visit) const {
    for (const size_t i : items) {
      const std::optional<size_t>& partner = pairs_.partners[i];
      if (partner && from_.scores[*partner] && to_.scores[i]) {
        visit(*from_.scores[*partner], *to_.scores[i], i);
      }
    }
  }

  const ScoredItems::Metric& from_;
  const ScoredItems::Metric& to_;
  const Pairs& pairs_;
  Interval limits_{};
  bool is_scale_ = false;  ///< The limits are the metric's, and not only what was seen.
};

Record differences_over(const Pairs& pairs, const ScoredItems& baseline, const ScoredItems& other) {
  std::map<std::string, Differences> metrics;
  for (const auto& [name, metric] : other.metrics) {
    if (const auto before = baseline.metrics.find(name); before != baseline.metrics.end()) {
      metrics.try_emplace(name, before->second, metric, pairs);
    }
  }
  const std::vector<std::string> clusters = clusters_of_pairs(pairs, baseline, other);
  const auto figures = [&](std::span<const size_t> items) {
    Record all = to_record(metrics, [&](const auto& one) { return one.figure(items, clusters); });
    for (const auto& [name, after] : other.predicted) {
      if (const auto before = baseline.predicted.find(name); before != baseline.predicted.end()) {
        for (const auto& [part, figure] :
             predicted_differences(before->second, after, pairs, items, clusters)) {
          all.set(fmt::format("{}.{}", name, part), figure);
        }
      }
    }
    return canonical(all);
  };
  Record by;
  for (const auto& [field, categories] : other.by) {
    std::vector<Record::Field> paired;
    for (const auto& [label, items] : categories) {
      if (std::ranges::any_of(items, [&](size_t i) { return pairs.partners[i].has_value(); })) {
        paired.emplace_back(label, figures(items));
      }
    }
    if (!paired.empty()) {
      by.set(field, Record(std::move(paired)));
    }
  }
  Record differences = pairs.counts;
  differences.set("metrics", figures(pairs.paired));
  differences.set("by", std::move(by));
  return differences;
}

/// Each stage against each one before it. Stages mostly have the very same items, which are then
/// kept once and paired once.
void add_differences(
    const Database& database, const std::vector<std::string>& names, Record& differences) {
  std::vector<ScoredItems> stages;
  std::vector<std::vector<ItemContent>> item_lists;
  std::vector<size_t> list_of_stage;
  std::map<std::pair<size_t, size_t>, Pairs> pairings;
  for (const std::string& name : names) {
    ScoredItems& stage = stages.emplace_back(database, name);
    std::vector<ItemContent> contents = std::move(stage.contents);
    const size_t own = std::ranges::find(item_lists, contents) - item_lists.begin();
    if (own == item_lists.size()) {
      item_lists.push_back(std::move(contents));
    }
    std::vector<Record::Field> against;
    for (size_t earlier = 0; earlier < list_of_stage.size(); ++earlier) {
      const size_t theirs = list_of_stage[earlier];
      const Pairs& pairs =
          pairings.try_emplace({theirs, own}, item_lists[theirs], item_lists[own]).first->second;
      against.emplace_back(names[earlier], differences_over(pairs, stages[earlier], stage));
    }
    if (!against.empty()) {
      differences.set(name, Record(std::move(against)));
    }
    list_of_stage.push_back(own);
  }
}

struct Flip {
  int64_t baseline_position;
  int64_t position;
  double before;
  double after;
};

Record largest_flips(std::vector<Flip> flips) {
  constexpr size_t most_listed = 50;
  std::ranges::stable_sort(
      flips, std::greater(), [](const Flip& flip) { return std::abs(flip.after - flip.before); });
  List items;
  for (const Flip& flip : flips | std::views::take(most_listed)) {
    items.emplace_back(List{flip.baseline_position, flip.position, flip.before, flip.after});
  }
  return {{"n", flips.size()}, {"items", std::move(items)}};
}

std::map<std::string, ScoredItems::Metric> item_scores(const ScoredItems& items) {
  std::map<std::string, ScoredItems::Metric> all = items.metrics;
  all.insert(items.accuracies.begin(), items.accuracies.end());
  return all;
}

Record flips_over(const Pairs& pairs, const ScoredItems& baseline, const ScoredItems& other) {
  constexpr double rounding = 1e-12;  // Of a mean of several scores.
  const auto& partners = pairs.partners;
  Record flips;
  const auto theirs = item_scores(baseline);
  for (const auto& [name, metric] : item_scores(other)) {
    const auto earlier = theirs.find(name);
    if (earlier == theirs.end()) {
      continue;
    }
    std::vector<Flip> rose;
    std::vector<Flip> fell;
    for (size_t i = 0; i < partners.size(); ++i) {
      if (!partners[i] || !metric.scores[i] || !earlier->second.scores[*partners[i]]) {
        continue;
      }
      const double before = earlier->second.scores[*partners[i]]->mean;
      const double after = metric.scores[i]->mean;
      if (std::abs(after - before) > rounding * std::abs(before)) {
        (after > before ? rose : fell)
            .push_back({baseline.positions[*partners[i]], other.positions[i], before, after});
      }
    }
    flips.set(name, Record{{"rose", largest_flips(rose)}, {"fell", largest_flips(fell)}});
  }
  return flips;
}

}  // namespace

ScoredItems::ScoredItems(
    const Database& database, const std::string& stage, const ByPixels& by_pixels) {
  database.for_each_item(stage, [&](const ItemRow& item) {
    const size_t index = contents.size();
    contents.emplace_back(item.details["item"].record(), by_pixels);
    positions.push_back(item.position);
    for (const auto& [key, columns] :
         {std::pair("scores", &metrics), {"accuracies", &accuracies}}) {
      for (const auto& [name, scores] : fields_of(item.details[key])) {
        auto& column = (*columns)[name].scores;
        column.resize(index);
        column.emplace_back(mean_score(scores, macro_class(item.details, name)));
      }
    }
    clusters.push_back(cluster_of(item));
    for (const auto& [name, pairs] : fields_of(item.details["predictions"])) {
      predicted[name].items.resize(index);
      predicted[name].items.push_back(predicted_item(item, name));
    }
    for (const auto& [field, label] : fields_of(item.details["by"])) {
      by[field][label.text()].push_back(index);
    }
  });
  const StageFacts facts(database, stage);
  for (auto& [name, metric] : metrics) {
    metric.scale = facts.scale_of(name);
    metric.scores.resize(contents.size());
  }
  spread_over_parts(metrics);
  for (auto& [name, metric] : accuracies) {
    metric.scores.resize(contents.size());
  }
  const std::vector<StageRow> stages = database.stages();
  for (auto& [name, metric] : predicted) {
    metric.items.resize(contents.size());
    const Record declared = declaration_of(find_named(stages, stage)->settings["metrics"], name);
    metric.classifier = classifier_of(declared, metric.items, facts.scale_of(name));
  }
}

Record differences_between_stages(const Database& database) {
  std::map<std::string, std::vector<std::string>> stages_by_data;
  for (const StageRow& stage : database.stages()) {
    if (stage.settings["kind"] == Value("eval")) {
      stages_by_data[to_json(stage.settings["data"])].push_back(stage.name);
    }
  }
  std::erase_if(stages_by_data, [](const auto& entry) { return entry.second.size() < 2; });

  Record differences;
  for (const auto& [data, stages] : stages_by_data) {
    add_differences(database, stages, differences);
  }
  return differences;
}

Changes changes_between(const ScoredItems& baseline, const ScoredItems& other) {
  const Pairs pairs(baseline.contents, other.contents);
  return {differences_over(pairs, baseline, other), flips_over(pairs, baseline, other)};
}

}  // namespace redraft
