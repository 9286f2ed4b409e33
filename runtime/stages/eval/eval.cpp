#include "stages/eval/eval.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/console.hpp"
#include "base/json.hpp"
#include "stages/eval/model_under_test.hpp"
#include "stages/eval/provisional_scores.hpp"
#include "stages/item_scores.hpp"

namespace redraft {

namespace {

void set_unless_empty(Record& details, std::string_view name, Record record) {
  if (!record.empty()) {
    details.set(name, std::move(record));
  }
}

std::vector<Reference> ports_of(const std::vector<Metric>& metrics) {
  std::vector<Reference> ports;
  for (const Metric& metric : metrics) {
    ports.insert(ports.end(), metric.ports.begin(), metric.ports.end());
  }
  return ports;
}

}  // namespace

EvalStage::EvalStage(const Setting& table, const StageScope& scope)
    : InferenceStage(table, scope, {"metrics", "by", "cluster", "outputs", "stored"}),
      scales_(graph()) {
  const Setting* metrics = table.find("metrics");
  if (metrics != nullptr) {
    metrics_ = parse_metrics(*metrics, graph());
  }
  if (const Setting* by = table.find("by")) {
    for (const Setting& element : by->elements()) {
      by_.push_back(reference(element));
    }
  }
  if (const Setting* cluster = table.find("cluster")) {
    cluster_ = reference(*cluster);
  }

  if (table.find("tested") == nullptr) {
    std::vector<Metric> marked = metrics_;
    std::erase_if(marked, [](const Metric& metric) { return !metric.truth; });
    set_tested(evident_models_under_test(
        graph(),
        ports_of(metrics != nullptr ? metrics_ : default_metrics(graph())),
        dataset(),
        ports_of(marked)));
  }

  OutputLayout layout = parse_layout(table.table_or_empty("outputs"), graph());
  if (table.find("stored") != nullptr) {
    stored_ = std::make_unique<StoredOutputs>(
        table, graph(), std::move(layout), wanted(), tested(), scope.catalog);
    set_tested(stored_->tested());
    set_graph(stored_->graph());
  }
  if (metrics == nullptr) {
    metrics_ = default_metrics(graph());
  }
  check_lowest(names_of(metrics_));
  for (const Metric& metric : metrics_) {
    for (const Reference& port : metric.ports) {
      lowest_.push_back(lowest(metric.name, metric.scale_of(port, scales_)));
      add_scored(
          port, metric.percent_of ? Value() : lowest(metric.name, {}), metric.truth.has_value());
    }
  }
}

Record EvalStage::scales() const {
  Record scales;
  for (const Metric& metric : metrics_) {
    for (const Reference& port : metric.ports) {
      const Value own = metric.scale_of(port, scales_);
      const Value* others = scales.find(metric.name);
      scales.set(metric.name, others != nullptr ? joint_scale(*others, own) : own);
    }
  }
  return scales;
}

std::vector<const ModelSpec*> EvalStage::models() const {
  std::vector<const ModelSpec*> called;
  for_each_model_node(graph(), [&](const Node& node, const std::string& path) {
    if (!stored_ || !stored_->replaces(path)) {
      called.push_back(node.model);
    }
  });
  return called;
}

void EvalStage::screen(Session& /*session*/) {
  if (stored_) {
    stored_->scan(dataset());
  }
}

void EvalStage::check(const GraphTypes& types) const {
  for (const Metric& metric : metrics_) {
    metric.check(types);
  }
  for (const Reference& key : by_) {
    types.type_of(key);
  }
  if (cluster_) {
    types.type_of(*cluster_);
  }
  InferenceStage::check(types);
  if (stored_) {
    stored_->check(types);
  }
}

std::string EvalStage::describe() const {
  const std::string line = metrics_.empty()
                               ? "no metrics"
                               : fmt::format("metrics {}", fmt::join(names_of(metrics_), ", "));
  return tested().empty() ? line : fmt::format("{}; tests {}", line, fmt::join(tested(), ", "));
}

std::vector<Reference> EvalStage::assessed() const {
  std::vector<Reference> references;
  for (const Metric& metric : metrics_) {
    if (metric.truth) {
      references.push_back(*metric.truth);
    }
    references.insert(references.end(), metric.ports.begin(), metric.ports.end());
    if (metric.macro) {
      references.push_back(*metric.macro);
    }
  }
  references.insert(references.end(), by_.begin(), by_.end());
  if (cluster_) {
    references.push_back(*cluster_);
  }
  return references;
}

InferenceStage::Findings EvalStage::assess(
    const Item& item, std::span<const LaneResult> tries) const {
  const LaneResult& result = tries.front();
  auto reading = result.readings.begin();
  auto if_bad_reply = lowest_.begin();
  ItemScores scores;
  Record macro;
  for (const Metric& metric : metrics_) {
    const Reading* truth = metric.truth ? &*reading++ : nullptr;
    for (const Reference& port : metric.ports) {
      const Value& lowest = *if_bad_reply++;
      if (truth != nullptr) {
        scores.add_predictions(metric, port, *reading++, *truth);
      } else {
        scores.add(metric, port, *reading++, lowest);
      }
    }
    if (metric.pass_at > 0) {
      scores.estimate_passes(metric);
    }
    if (metric.macro) {
      macro.set(metric.name, to_key((reading++)->value));
    }
  }
  Record by;
  for (const Reference& key : by_) {
    by.set(key.text, to_key((reading++)->value));
  }

  Record details{{"scores", scores.scores()}};
  set_unless_empty(details, "predictions", scores.predictions());
  set_unless_empty(details, "accuracies", scores.accuracies(metrics_));
  set_unless_empty(details, "provisional", scores.provisional());
  set_unless_empty(details, "macro", std::move(macro));
  set_unless_empty(details, "by", std::move(by));
  if (cluster_) {
    details.set("cluster", cluster_label(reading->value));
  }
  if (stored_) {
    details.set("outputs_digest", stored_->scan(dataset()).digests[item.position]);
  }
  const FailurePtr fault = blame(result.fault, scores.fault());
  if (fault) {
    details.set("unscored", scores.unscored());
  }
  return {std::move(details), fault};
}

Scheduler::StandIn EvalStage::stand_in(const std::vector<Item>& items) const {
  return stored_ ? stored_->stand_in(items) : nullptr;
}

void EvalStage::note_score(const std::string& scored, double score) {
  if (warned_of_lowest_ || tested().empty()) {
    return;
  }
  const auto is_its_metric = [&](const Metric& metric) { return is_within(scored, metric.name); };
  const Value floor = lowest(std::ranges::find_if(metrics_, is_its_metric)->name, {});
  if (!floor.is_null() && score < floor.number()) {
    warned_of_lowest_ = true;
    console::warn(
        fmt::format(
            "{}: '{}' scored {}, yet a bad reply scores {}; set 'lowest' to the worst possible "
            "score, or leave it out",
            name(),
            scored,
            score,
            floor.number()));
  }
}

void EvalStage::finish(RunFolder& folder, bool was_done) const {
  const auto takes_lowest = [this](const Metric& metric) {
    return !tested().empty() || metric.on_failure == Metric::OnFailure::lowest;
  };
  if (!was_done && std::ranges::any_of(metrics_, takes_lowest) &&
      !std::ranges::all_of(lowest_, &Value::is_number)) {
    settle_provisional_scores(folder.database(), name());
  }
}

/// An item whose stored outputs have changed since it was judged is not done.
std::set<int64_t> EvalStage::positions_done(
    const StageContext& context, int64_t begin, int64_t end) const {
  std::set<int64_t> done = InferenceStage::positions_done(context, begin, end);
  if (stored_) {
    const std::vector<std::string>& digests = stored_->scan(dataset()).digests;
    for (const ItemRow& row : context.folder.database().items(name(), begin, end - begin)) {
      if (row.position < end && row.details["outputs_digest"] != digests[row.position]) {
        done.erase(row.position);
      }
    }
  }
  return done;
}

}  // namespace redraft
