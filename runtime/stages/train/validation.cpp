#include "stages/train/validation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/console.hpp"

namespace redraft {

namespace {

void add_text(Setting& table, const char* key, const std::string& text) {
  table.children.emplace_back(key, table.where, Setting::Shape::scalar, text);
}

/// The keys of `validate` that an eval stage has too.
Setting as_eval_table(const Stage& owner) {
  const std::vector<std::string> own{
      "every", "best", "patience", "lower_is_better", "allow_overlap"};
  std::vector<std::string> keys{
      "data", "graph", "metrics", "tested", "sampling", "lowest", "batch", "cluster"};
  keys.insert(keys.end(), own.begin(), own.end());
  Setting table = owner.table().at("validate");
  table.allow_only("'validate'", keys);
  table.at("data").text();
  std::erase_if(
      table.children, [&](const Setting& key) { return std::ranges::count(own, key.name) > 0; });
  table.name = owner.name() + ".validate";
  add_text(table, "kind", "eval");
  if (table.find("graph") == nullptr) {
    add_text(table, "graph", owner.graph().name);
  }
  return table;
}

/// For each trained node, the one at its path, or else the first with its weights.
std::vector<std::string> nodes_with_weights(
    const Setting& graph, const Graphs& graphs, const TrainedParts& trained_parts) {
  std::vector<std::string> paths;
  for (const TrainedNode& trained : trained_parts.nodes) {
    std::string& found = paths.emplace_back();
    for_each_model_node(
        *find_named(graphs, graph.choice("graph", names_of(graphs))),
        [&](const Node& node, const std::string& own) {
          const bool has_them =
              &node.model->weights() == &trained.model().weights() && !node.model->base_weights;
          found = has_them && (found.empty() || own == trained.path()) ? own : found;
        });
  }
  if (std::ranges::all_of(paths, &std::string::empty)) {
    graph.fail(
        fmt::format(
            "the graph '{}' does not call '{}', so it cannot show how that model's training goes",
            graph.text(),
            trained_parts.weights.front().model->name));
  }
  return paths;
}

std::string figure_named(const Setting& best, const EvalStage& stage) {
  const GraphTypes types(stage.graph(), {.open = true});
  std::vector<std::string> known;
  for (const Metric& metric : stage.metrics()) {
    if (metric.may_have_parts(types) && is_part_of(best.text(), metric.name)) {
      return best.text();
    }
    std::ranges::copy(metric.figures(types), std::back_inserter(known));
  }
  const auto is_its_part = [&](const std::string& name) { return is_part_of(name, best.text()); };
  if (const auto part = std::ranges::find_if(known, is_its_part); part != known.end()) {
    best.fail(fmt::format(R"('{}' has several figures; name one, as in "{}")", best.text(), *part));
  }
  return best.choice("metric", known);
}

/// The parts of a metric show only once it has scores. Going on would keep no best checkpoint.
void require_figure(const std::string& best, const Record& figures) {
  const std::string whole = best.substr(0, best.find('.'));
  const auto names = figures | std::views::keys;
  const auto is_a_part = [&](const std::string& name) { return is_part_of(name, whole); };
  if (figures[best].is_null() && std::ranges::any_of(names, is_a_part)) {
    throw rd::Error(
        RD_FATAL,
        fmt::format(
            "'validate.best' is '{}', but the figures are {}; name one, and use --fresh",
            best,
            fmt::join(names, ", ")));
  }
}

/// One that rests on a minority of the items says little about the weights.
bool is_usable(const Value& figure) {
  return !figure["mean"].is_null() && figure["n"].integer() >= figure["failed"].integer();
}

/// Half the width of its interval on that side, or 0 where it has none.
double margin(const Value& figure, double side) {
  const Value& ends = figure["interval"];
  return ends.is_null()
             ? 0
             : std::abs(ends.list()[side > 0 ? 1 : 0].number() - figure["mean"].number());
}

}  // namespace

Validation::Validation(
    const Stage& owner, const TrainedParts& trained_parts, const StageScope& scope)
    : scope_(scope),
      owner_(owner.name()),
      table_(as_eval_table(owner)),
      trained_nodes_(nodes_with_weights(table_.at("graph"), scope.graphs, trained_parts)) {
  // A trained node's bad replies are its outcomes, also where an eval stage could not tell.
  std::set<std::string> paths(trained_nodes_.begin(), trained_nodes_.end());
  paths.erase("");
  if (table_.find("tested") == nullptr &&
      (table_.find("sampling") != nullptr ||
       !std::ranges::includes(EvalStage(table_, scope).tested(), paths))) {
    Setting tested{"tested", table_.where, Setting::Shape::list};
    std::ranges::for_each(
        paths, [&](const std::string& path) { add_text(tested, "tested", path); });
    table_.children.push_back(paths.size() > 1 ? tested : tested.children.front());
  }
  stage_ = std::make_unique<EvalStage>(table_, scope);

  const Setting& given = owner.table().at("validate");
  every_ = given.at("every").integer();
  patience_ = given.integer_or("patience", 0);
  lower_is_better_ = given.boolean_or("lower_is_better", false);
  allows_overlap_ = given.boolean_or("allow_overlap", false);
  if (stage_->metrics().empty()) {
    given.fail(R"('validate' needs 'metrics', such as { solved = "check.verdict" })");
  }
  if (const Setting* best = given.find("best")) {
    best_ = figure_named(*best, *stage_);
  } else if (patience_ > 0) {
    given.at("patience").fail("'patience' needs 'best', the metric that is to improve");
  }
}

std::unique_ptr<EvalStage> Validation::stage_at(int64_t step) const {
  Setting table = table_;
  table.name = fmt::format("{}@{}", owner_, step);
  auto stage = std::make_unique<EvalStage>(table, scope_);
  if (repeat_) {
    stage->seed_by_key(*repeat_);
  }
  return stage;
}

std::string Validation::describe() const {
  return fmt::format(
      "validates on {} every {} steps{}",
      stage_->dataset().name,
      every_,
      has_best() ? ", best by " + best_ : "");
}

double Validation::direction(const Value& figure) const {
  return lower_is_better_ || figure["lower_is_better"] == Value(true) ? -1 : 1;
}

const Value* Validation::best_in(const List& validations, const std::string& metric) const {
  const Value* best = nullptr;
  for (const Value& validation : validations) {
    const Value& figure = validation["metrics"][metric];
    const auto gain = [&] {
      return figure["mean"].number() - (*best)["metrics"][metric]["mean"].number();
    };
    if (is_usable(figure) && (best == nullptr || direction(figure) * gain() > 0)) {
      best = &validation;
    }
  }
  return best;
}

void Validation::record(int64_t step, const Record& summary, TrainingNotes& notes) const {
  const Record& metrics = summary["metrics"].record();
  if (has_best() && !notes.best_step) {
    require_figure(best_, metrics);
    notes.best_metric = best_;
  }
  notes.validation_scales = summary["scales"];
  notes.validation.emplace_back(Record{{"step", step}, {"metrics", metrics}});
  for (const auto& [cause, items] : summary["failures"].record()) {
    notes.validation_failures += items.integer();
  }
  if (const Value* best = has_best() ? best_in(notes.validation, best_) : nullptr) {
    notes.best_step = (*best)["step"].integer();
  }

  std::string line = fmt::format("{}: validation at step {}:", owner_, step);
  for (const auto& [name, figure] : metrics) {
    const Value& mean = figure["mean"];
    line += mean.is_null() ? fmt::format("  {} -", name)
                           : fmt::format("  {} {:.3f}", name, mean.number());
  }
  console::info(notes.best_step == step ? line + "  (the best so far)" : line);
  if (has_best() && !is_usable(metrics[best_])) {
    console::warn(
        fmt::format(
            "{}: step {} cannot be the best, since it has no figure for '{}' from most of the "
            "items",
            owner_,
            step,
            best_));
  }
}

bool Validation::has_stalled(int64_t step, const TrainingNotes& notes) const {
  return patience_ > 0 && notes.best_step && step - *notes.best_step >= patience_ * every_;
}

std::optional<Validation::Fall> Validation::fall(const TrainingNotes& notes) const {
  const Record& latest = notes.validation.back()["metrics"].record();
  const std::string& metric = has_best() || latest.empty() ? best_ : latest.begin()->first;
  const Value& now = latest[metric];
  if (!is_usable(now)) {
    return std::nullopt;
  }
  const Value& best = *best_in(notes.validation, metric);
  const Value& peak = best["metrics"][metric];
  const double up = direction(now);
  const Fall fall{metric, best["step"].integer(), peak["mean"].number(), now["mean"].number()};
  const bool is_clear = up * (fall.from - fall.to) > margin(peak, -up) + margin(now, up);
  return is_clear ? std::optional(fall) : std::nullopt;
}

}  // namespace redraft
