#include "report/summary.hpp"

#include <ranges>

#include "base/fields.hpp"
#include "report/estimate.hpp"
#include "report/paired.hpp"
#include "report/stage_facts.hpp"
#include "stages/eval/filters.hpp"
#include "stages/metric.hpp"
#include "store/run_folder.hpp"

namespace redraft {

namespace {

constexpr int summary_format = 1;

/// For each metric whose scale is known, its ends.
using Scales = std::map<std::string, std::optional<Interval>>;

/// For each metric that has a `truth`.
using Classifiers = std::map<std::string, Classifier>;

/// Whether the item has a score, a prediction or a failure in the metric.
bool is_accounted_for(const Record& details, const std::string& metric) {
  const auto covers = [&](const std::string& whole) { return is_within(metric, whole); };
  return std::ranges::any_of(details["scores"].record() | std::views::keys, covers) ||
         !details["predictions"][metric].is_null() || has_failed_in(details, metric);
}

/// The metrics of a stage, or of one group of its items.
class Metrics {
 public:
  /// Reports the metric even if no item ever adds to it.
  void declare(const std::string& name) { named(name); }

  void add(const ItemRow& item) {
    const Record& details = item.details;
    for (const auto& [name, scores] : details["scores"].record()) {
      const List values = score_list(scores);
      Named& metric = named(name);
      double sum = 0;
      for (const Value& value : values) {
        sum += value.number();
        metric.has_bools = metric.has_bools || value.kind() == RD_BOOL;
      }
      const std::string label = macro_class(details, name);
      metric.estimate.add(label, {sum, static_cast<double>(values.size())}, cluster_of(item));
      if (has_failed_in(details, name)) {
        metric.estimate.failed[label].scores.add(sum, static_cast<double>(values.size()));
      }
    }
    for (const std::string& name : fields_of(details["predictions"]) | std::views::keys) {
      named(name).predicted.push_back(predicted_item(item, name));
    }
    for (const Value& name : elements_of(details["unscored"])) {
      ++named(name.text()).estimate.failed[macro_class(details, name.text())].items;
    }
  }

  /// Beyond what `facts` know: numbers that are all 1 may as well be the lowest of 1 to 5, so only
  /// bools, or 0s among the 1s, show a scale of 0 to 1. `declared` is the stage's table of metrics.
  Scales scales(const StageFacts& facts, const Value& declared) const {
    constexpr Interval pass_or_fail{0, 1};
    Scales scales;
    for (const Named& metric : reported()) {
      const Pool all = metric.estimate.pooled();
      if (const std::optional<Interval> known = facts.scale_of(metric.name)) {
        scales[metric.name] = known;
      } else if (!declaration_of(declared, metric.name)["percent_of"].is_null()) {
        scales[metric.name] = Interval{0, 100};
      } else if (all.is_at_ends_of(pass_or_fail) && (metric.has_bools || all.mean() < 1)) {
        scales[metric.name] = pass_or_fail;
      }
    }
    return scales;
  }

  Classifiers classifiers(const StageFacts& facts, const Value& declared) const {
    Classifiers classifiers;
    for (const Named& metric : metrics_) {
      if (const Record own = declaration_of(declared, metric.name); !own["truth"].is_null()) {
        classifiers.emplace(
            metric.name, classifier_of(own, metric.predicted, facts.scale_of(metric.name)));
      }
    }
    return classifiers;
  }

  /// Those in which fewer than `items` have a score or a failure.
  std::vector<std::string> incomplete(int64_t items) const {
    std::vector<std::string> names;
    for (const Named& metric : reported()) {
      int64_t known = metric.estimate.pooled().items() +
                      std::ranges::count(metric.predicted, false, &PredictedItem::failed);
      for (const auto& [label, failed] : metric.estimate.failed) {
        known += failed.items - failed.scores.items();
      }
      if (known < items) {
        names.push_back(metric.name);
      }
    }
    return names;
  }

  /// Counts the item as unscored in the metric, and names the first few.
  void add_unscored(const std::string& metric, const std::string& id) {
    constexpr size_t most_named = 100;
    Unscored& unscored = unscored_[metric];
    ++unscored.items;
    if (unscored.ids.size() < most_named) {
      unscored.ids.emplace_back(id);
    }
  }

  Record to_record(const Scales& scales, const Classifiers& classifiers) const {
    Record record;
    for (const Named& metric : reported()) {
      const auto set = [&](const std::string& name, Record figure) {
        if (const auto unscored = unscored_.find(metric.name); unscored != unscored_.end()) {
          figure.set("unscored", unscored->second.items);
          figure.set("unscored_ids", unscored->second.ids);
        }
        record.set(name, std::move(figure));
      };
      const auto scale = scales.find(metric.name);
      const Record whole =
          metric.estimate.to_record(scale != scales.end() ? scale->second : std::nullopt);
      const auto classifier = classifiers.find(metric.name);
      if (classifier == classifiers.end()) {
        set(metric.name, whole);
        continue;
      }
      for (const auto& [part, figure] : classification_figures(
               classifier->second, metric.predicted, whole["failed"].integer())) {
        set(metric.name + "." + part, figure.record());
      }
    }
    return record;
  }

 private:
  struct Named {
    std::string name;
    Estimate estimate;
    bool has_bools = false;
    std::vector<PredictedItem> predicted;  ///< In place of scores, where it has a `truth`.
  };

  struct Unscored {
    int64_t items = 0;
    List ids;
  };

  Named& named(const std::string& name) { return find_or_add(metrics_, name); }

  /// An item that failed gave no keys, and was noted under its metric's whole name. That is added
  /// to each of the metric's parts.
  std::vector<Named> reported() const {
    std::vector<Named> metrics = metrics_;
    std::set<std::string> wholes;
    for (Named& part : metrics) {
      for (const Named& whole : metrics_) {
        if (is_part_of(part.name, whole.name)) {
          part.estimate += whole.estimate;
          wholes.insert(whole.name);
        }
      }
    }
    std::erase_if(metrics, [&](const Named& metric) { return wholes.contains(metric.name); });
    return metrics;
  }

  std::vector<Named> metrics_;
  std::map<std::string, Unscored> unscored_;
};

/// By field, and then by its value.
using Groups = std::map<std::string, std::map<std::string, Metrics>>;

void for_each_group_of(
    const ItemRow& item, Groups& by, const std::function<void(Metrics&)>& visit) {
  for (const auto& [key, label] : fields_of(item.details["by"])) {
    visit(by[key][label.text()]);
  }
}

/// A pass of its own, since the parts of a metric are known only after all items have been seen.
void add_unscored_items(
    const Database& database, const std::string& stage, int64_t items, Metrics& all, Groups& by) {
  const std::vector<std::string> metrics = all.incomplete(items);
  if (metrics.empty()) {
    return;
  }
  database.for_each_item(stage, [&](const ItemRow& item) {
    for (const std::string& metric : metrics) {
      if (!is_accounted_for(item.details, metric)) {
        all.add_unscored(metric, item.id);
        for_each_group_of(item, by, [&](Metrics& group) { group.add_unscored(metric, item.id); });
      }
    }
  });
}

/// Over the last tenth of the steps. The rollouts of a step share their items and their weights, so
/// the step is the unit of the interval, and a few steps give none.
Record training_metrics(const Database& database, const StageRow& stage, const StageFacts& facts) {
  constexpr int64_t least_steps = 10;
  struct Figure {
    std::string name;
    Estimate estimate;
    int64_t n = 0;
    int64_t failed = 0;
  };
  std::vector<Figure> figures;
  for (const MetricRow& row : database.metrics(stage.name, stage.step * 9 / 10)) {
    Figure& figure = find_or_add(figures, row.name);
    if (row.n > 0) {
      const auto count = static_cast<double>(row.n);
      figure.estimate.classes[""].add(row.mean * count, count);
    }
    figure.n += row.n;
    figure.failed += row.failed;
  }
  Record metrics;
  for (const auto& [name, estimate, n, failed] : figures) {
    const std::optional<Interval> scale = facts.scale_of(name);
    const Pool steps = estimate.pooled();
    Record metric = estimate.to_record(scale);
    metric.set("n", n);
    metric.set("failed", failed);
    if (steps.items() < least_steps) {
      metric.set("interval", {});
    }
    if (failed > 0 && n > 0 && stage.settings["kind"] == "rl") {
      const auto missing = static_cast<double>(failed);
      metric.set(
          "range",
          scale ? possible_means(steps.sum(), steps.count(), missing, *scale).to_value() : Value());
    }
    metrics.set(name, std::move(metric));
  }
  return metrics;
}

std::optional<Interval> scale_of_figure(
    const Scales& scales, const Classifiers& classifiers, const std::string& name) {
  if (classifiers.contains(name.substr(0, name.rfind('.')))) {
    return Interval{0, 1};
  }
  return scales.contains(name) ? scales.at(name) : std::nullopt;
}

/// [low, high] for each of the `figures` whose scale `scale_of` knows.
Record scales_of(const Value& figures, const auto& scale_of) {
  Record scales;
  for (const std::string& name : figures.record() | std::views::keys) {
    if (const std::optional<Interval> scale = scale_of(name)) {
      scales.set(name, scale->to_value());
    }
  }
  return scales;
}

}  // namespace

Record summarise_stage(const Database& database, const StageRow& stage) {
  const StageFacts facts(database, stage.name);
  Metrics all;
  for (const auto& [name, ports] : fields_of(stage.settings["metrics"])) {
    all.declare(name);
  }
  for (const std::string& name : facts.metrics()) {
    all.declare(name);
  }
  Groups by;
  Value first_bad_reply;
  std::map<std::string, int64_t> failures;
  std::map<std::string, int64_t> bad_replies;
  int64_t items = 0;
  const bool generates = stage.settings["kind"] == "generate";
  const Value& max_rows = stage.settings["max_rows"];
  Yield yield{max_rows.is_null() ? INT64_MAX : max_rows.integer()};
  database.for_each_item(stage.name, [&](const ItemRow& item) {
    ++items;
    if (generates) {
      yield.add(item);
    }
    if (item.status != "ok") {
      ++failures[item.status];
    }
    if (const Value& bad_reply = item.details["bad_reply"]; !bad_reply.is_null()) {
      ++bad_replies[bad_reply["status"].text()];
      first_bad_reply = first_bad_reply.is_null() ? bad_reply : first_bad_reply;
    }
    if (!item.details["scores"].is_null()) {
      all.add(item);
    }
    for_each_group_of(item, by, [&](Metrics& group) { group.add(item); });
  });
  if (stage.settings["kind"] == "eval") {
    add_unscored_items(database, stage.name, items, all, by);
  }

  Record summary{
      {"kind", stage.settings["kind"]}, {"done", stage.done}, {"seconds", stage.seconds}};
  summary.set("limit", effective_limit(database));
  summary.set("data", facts.count());
  summary.set("failures", to_record(failures, std::identity()));
  for (const char* key : {"from_stage", "cluster"}) {
    if (!stage.settings[key].is_null()) {
      summary.set(key, stage.settings[key]);
    }
  }
  if (stage.step > 0) {
    summary.set("steps", stage.step);
    summary.set("metrics", training_metrics(database, stage, facts));
    summary.set(
        "scales", scales_of(summary["metrics"], std::bind_front(&StageFacts::scale_of, &facts)));
  } else {
    const Scales scales = all.scales(facts, stage.settings["metrics"]);
    const Classifiers classifiers = all.classifiers(facts, stage.settings["metrics"]);
    const auto each_group = [&](const auto& groups) {
      return to_record(
          groups, [&](const Metrics& group) { return group.to_record(scales, classifiers); });
    };
    summary.set("tested", stage.settings["tested"]);
    summary.set("tested_nodes", facts.tested());
    summary.set("bad_replies", to_record(bad_replies, std::identity()));
    summary.set("first_bad_reply", first_bad_reply);
    summary.set("items", items);
    summary.set("editor_calls", editor_calls(database, stage, items));
    summary.set("metrics", all.to_record(scales, classifiers));
    summary.set(
        "scales",
        scales_of(summary["metrics"], std::bind_front(scale_of_figure, scales, classifiers)));
    summary.set("by", to_record(by, each_group));
  }
  if (generates) {
    summary.set("kept", yield.kept);
    summary.set("dropped", to_record(yield.dropped, std::identity()));
    summary.set("rows", yield.rows);
  }
  const Value notes = database.fact(training_fact(stage.name));
  for (const auto& [key, value] : fields_of(notes["summary"])) {
    summary.set(key, value);
  }
  return summary;
}

Record declaration_of(const Value& metrics, const std::string& name) {
  for (const auto& [whole, metric] : fields_of(metrics)) {
    if (is_within(name, whole)) {
      return metric.kind() == RD_RECORD ? metric.record() : Record{{"ports", metric}};
    }
  }
  return {};
}

std::string macro_class(const Record& details, const std::string& name) {
  for (const auto& [metric, label] : fields_of(details["macro"])) {
    if (is_within(name, metric)) {
      return label.text();
    }
  }
  return {};
}

bool has_failed_in(const Record& details, const std::string& metric) {
  const auto covers = [&](const Value& whole) { return is_within(metric, whole.text()); };
  return std::ranges::any_of(elements_of(details["unscored"]), covers);
}

std::string cluster_of(const ItemRow& item) {
  const Value* label = item.details.find("cluster");
  if (label == nullptr) {
    return {};
  }
  return label->is_null() ? "#" + std::to_string(item.position) : "=" + label->text();
}

PredictedItem predicted_item(const ItemRow& item, const std::string& metric) {
  PredictedItem predicted{{}, cluster_of(item), has_failed_in(item.details, metric)};
  for (const Value& pair : item.details["predictions"][metric].list()) {
    predicted.predictions.emplace_back(pair.list()[0], pair.list()[1].boolean());
  }
  return predicted;
}

Classifier classifier_of(
    const Record& declaration, PredictedItems all, std::optional<Interval> scale) {
  const Value& threshold = declaration["threshold"];
  Classifier classifier(
      all, threshold.is_null() ? std::nullopt : std::optional(threshold.number()), scale);
  if (const Value& bins = declaration["bins"]; !bins.is_null()) {
    classifier.bins = std::llround(bins.number());
  }
  return classifier;
}

Record summarise(const Database& database) {
  const Record differences = differences_between_stages(database);
  const List to_come = stages_to_come(database);
  bool done = to_come.empty();
  Record stages;
  for (const StageRow& stage : database.stages()) {
    done = done && stage.done;
    Record summary = summarise_stage(database, stage);
    if (const Value* against = differences.find(stage.name)) {
      summary.set("against", *against);
    }
    stages.set(stage.name, std::move(summary));
  }
  return {
      {"format", summary_format},
      {"done", done},
      {"limit", effective_limit(database)},
      {"stages", std::move(stages)},
      {"stages_to_come", to_come},
      {"left_out", database.fact("left_out")},
      {"models", database.fact("usage")},
      {"model_options", database.fact("model_options")},
      {"plugins", database.fact("plugins")},
      {"memory", database.fact("memory")}};
}

int64_t failed_items(const Record& summary) {
  int64_t count = 0;
  for (const auto& [name, stage] : summary["stages"].record()) {
    for (const auto& [cause, items] : stage["failures"].record()) {
      count += items.integer();
    }
    count += stage["validation"].is_null() ? 0 : stage["validation_failures"].integer();
  }
  return count;
}

}  // namespace redraft
