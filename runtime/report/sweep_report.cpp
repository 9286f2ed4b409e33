#include "report/sweep_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ctime>
#include <ranges>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "base/reading.hpp"
#include "report/across_runs.hpp"
#include "report/estimate.hpp"
#include "report/html.hpp"
#include "report/summary.hpp"
#include "report/table.hpp"
#include "store/run_folder.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

constexpr int sweep_format = 1;
constexpr int64_t most_points_of_an_arm = 100;
constexpr Interval any_number{-HUGE_VAL, HUGE_VAL};

/// {mean, n, sd, interval, values} over the `values` that are not null, one for each seed.
/// The interval is cut off at the ends of `scale`.
Record over_seeds(const List& values, Interval scale) {
  Estimate estimate;
  for (const Value& value : values) {
    if (!value.is_null()) {
      estimate.classes[""].add(value.number());
    }
  }
  const Pool seeds = estimate.pooled();
  std::optional<Interval> ends = estimate.interval({}, any_number);
  if (ends) {
    ends = Interval{std::max(ends->low, scale.low), std::min(ends->high, scale.high)};
  }
  const double deviation = ends ? std::sqrt(seeds.variance_of_mean() * seeds.count()) : 0;
  return {
      {"mean", seeds.items() > 0 ? Value(seeds.mean()) : Value()},
      {"n", seeds.items()},
      {"sd", seeds.items() > 1 ? Value(deviation) : Value()},
      {"interval", ends ? ends->to_value() : Value()},
      {"values", values}};
}

/// Null unless some seed has both.
Value difference_by_seed(const List& values, const List& baseline, Interval scale) {
  List differences(values.size());
  for (size_t seed = 0; seed < values.size(); ++seed) {
    if (!values[seed].is_null() && !baseline[seed].is_null()) {
      differences[seed] = values[seed].number() - baseline[seed].number();
    }
  }
  const Record figure = over_seeds(differences, {scale.low - scale.high, scale.high - scale.low});
  return figure["n"] == Value(0) ? Value() : figure;
}

/// `stage` has that stage of each seed's summary, or null. `baseline` is the first arm's figure.
Record figure_of_arm(const List& stage, const std::string& metric, const Value& baseline) {
  List means;
  int64_t failed = 0;
  bool lower_is_better = false;
  Interval scale = any_number;
  for (const Value& run : stage) {
    scale = to_interval(run["scales"][metric]).value_or(scale);
    const Value& figure = run["metrics"][metric];
    lower_is_better = lower_is_better || figure["lower_is_better"] == Value(true);
    means.push_back(figure["mean"]);
    failed += figure["failed"].is_null() ? 0 : figure["failed"].integer();
  }
  Record figure = over_seeds(means, scale);
  figure.set("failed", failed);
  figure.set("scale", scale.holds(any_number) ? Value() : scale.to_value());
  if (lower_is_better) {
    figure.set("lower_is_better", true);
  }
  if (!baseline.is_null()) {
    figure.set(
        "difference",
        difference_by_seed(
            means,
            baseline["values"].list(),
            baseline["scale"] == figure["scale"] ? scale : any_number));
  }
  return figure;
}

/// The stage, with the figures of its last validation and of its best among its metrics.
Value with_validation(const Value& stage) {
  if (stage["validation"].is_null()) {
    return stage;
  }
  Record metrics = stage["metrics"].record();
  Record scales = stage["scales"].record();
  for (const auto& [name, scale] : stage["validation_scales"].record()) {
    scales.set("validation/" + name, scale);
    scales.set("best/" + name, scale);
  }
  for (const auto& [name, figure] : stage["validation"].list().back()["metrics"].record()) {
    metrics.set("validation/" + name, figure);
  }
  for (const Value& validation : stage["validation"].list()) {
    if (validation["step"] == stage["best_step"]) {
      const std::string& name = stage["best_metric"].text();
      metrics.set("best/" + name, validation["metrics"][name]);
      metrics.set("best_step", Record{{"mean", stage["best_step"]}});
    }
  }
  return Record{{"metrics", std::move(metrics)}, {"scales", std::move(scales)}};
}

/// What a run's figures must be read with: "rl: collapse at step 40".
List warnings_of(const Value& summary) {
  List lines;
  for (const auto& [name, stage] : fields_of(summary["stages"])) {
    for (const Value& one : elements_of(stage["warnings"])) {
      lines.emplace_back(
          fmt::format("{}: {} at step {}", name, one["kind"].text(), one["step"].integer()));
    }
    if (stage["stopped_early"] == Value(true)) {
      lines.emplace_back(fmt::format("{}: early stop at step {}", name, stage["steps"].integer()));
    }
  }
  return lines;
}

Record stages_of_arm(const List& summaries, const Value& baseline) {
  Record stages;
  for (const auto& name :
       keys_of_any(summaries, [](auto& run) -> auto& { return run["stages"]; })) {
    List stage;
    for (const Value& summary : summaries) {
      stage.push_back(with_validation(summary["stages"][name]));
    }
    Record metrics;
    for (const std::string& metric : metrics_of_any(stage)) {
      metrics.set(metric, figure_of_arm(stage, metric, baseline[name][metric]));
    }
    stages.set(name, std::move(metrics));
  }
  return stages;
}

/// A stage that only a later arm has comes just before the next that it shares with an earlier arm.
List stages_in_order(const List& arms) {
  List order;
  for (const Value& arm : arms) {
    auto place = order.end();
    for (const auto& name : arm["stages"].record() | std::views::keys | std::views::reverse) {
      const auto known = std::ranges::find(order, Value(name));
      place = known != order.end() ? known : order.insert(place, name);
    }
  }
  return order;
}

/// Adds each model's usage in `now`, less what it was `before`.
void add_usage(Record& totals, const Value& now, const Value& before) {
  for (const auto& [model, usage] : fields_of(now)) {
    const auto number = [](const Value& value) { return value.is_null() ? 0 : value.number(); };
    Record total;
    for (const auto& [name, value] : usage.record()) {
      const Value& so_far = totals[model][name];
      const double sum = number(so_far) + (number(value) - number(before[model][name]));
      if (name == "remote") {
        total.set(name, value == Value(true) || so_far == Value(true));
      } else if (name == "cost") {
        total.set(name, value.is_null() ? so_far : sum);
      } else {
        total.set(name, std::llround(sum));
      }
    }
    totals.set(model, std::move(total));
  }
}

/// What the runs and their origins used, with each call counted once.
Record usage_of_runs(const fs::path& folder, std::vector<std::string> runs) {
  Record totals;
  std::set<std::string> counted;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (counted.insert(runs[i]).second && exists(folder / runs[i] / RunFolder::database_name)) {
      const Database run = RunFolder::read(folder / runs[i]);
      const Value origin = run.fact("shared");
      add_usage(totals, run.fact("usage"), origin["usage"]);
      if (!origin.is_null()) {
        runs.push_back(origin["from"].text());
      }
    }
  }
  return totals;
}

/// The mean, the spread, the count, `columns` of the seeds' own figures, and the difference.
void add_arm_cells(std::vector<std::string>& row, const Value& figure, size_t columns) {
  row.insert(
      row.end(), {number_cell(figure["mean"]), number_cell(figure["sd"]), to_label(figure["n"])});
  for (const Value& value : figure["values"].list() | std::views::take(columns)) {
    row.push_back(number_cell(value));
  }
  if (figure["difference"].is_null()) {
    row.resize(row.size() + 3);
  } else {
    add_figure_cells(row, figure["difference"]);
  }
  const int64_t failed = figure["failed"].integer();
  row.push_back(failed > 0 ? fmt::format("{} failed items", failed) : "");
}

/// One row stands for all the arms when they have the same figures, as in a stage that they share.
void add_metric_rows(
    Rows& rows,
    const List& arms,
    const std::string& stage,
    const std::string& metric,
    size_t columns) {
  const auto figure_of = [&](const Value& arm) -> auto& { return arm["stages"][stage][metric]; };
  const auto is_as_first = [&](const Value& arm) {
    return figure_of(arm)["values"] == figure_of(arms.front())["values"] &&
           figure_of(arm)["failed"] == figure_of(arms.front())["failed"];
  };
  const bool are_alike = arms.size() > 1 && std::ranges::all_of(arms, is_as_first);
  for (const Value& arm : arms | std::views::take(are_alike ? 1 : arms.size())) {
    if (!figure_of(arm).is_null()) {
      rows.push_back({stage, metric, are_alike ? "(every arm)" : arm["name"].text()});
      add_arm_cells(rows.back(), figure_of(arm), columns);
    }
  }
}

std::string figures_table(const Record& summary) {
  constexpr size_t most_columns = 5;
  List arms = summary["arms"].list();
  std::erase_if(arms, [](const Value& arm) { return arm["stages"].record().empty(); });
  const List& seeds = summary["seeds"].list();
  const size_t columns = seeds.size() > 1 && seeds.size() <= most_columns ? seeds.size() : 0;
  Rows rows{{"stage", "metric", "arm", "mean", "sd", "seeds"}};
  for (const Value& seed : seeds | std::views::take(columns)) {
    rows.front().push_back("seed " + to_label(seed));
  }
  if (summary["arms"].list().size() > 1) {
    rows.front().insert(rows.front().end(), {"less the first arm", "95% interval", "pairs"});
  }
  for (const Value& stage : summary["stage_order"].list()) {
    const auto metrics = [&](const Value& arm) -> auto& { return arm["stages"][stage.text()]; };
    for (const std::string& metric : keys_of_any(arms, metrics)) {
      if (!metric.starts_with("train/")) {
        add_metric_rows(rows, arms, stage.text(), metric, columns);
      }
    }
  }
  return table_unless_empty(rows);
}

std::string settings_table(const List& arms) {
  Rows rows{{"arm", "key", "value"}};
  for (const Value& arm : arms) {
    const size_t first = rows.size();
    for (const auto& [key, value] : arm["settings"].record()) {
      rows.push_back({"", key, fmt::format("{:.80}", to_label(value))});
    }
    if (rows.size() == first) {
      rows.push_back({"", "(as in the config)"});
    }
    rows[first].front() = arm["name"].text();
  }
  return align_columns(rows) + "\n";
}

std::string caveat_lines(const Record& summary) {
  std::string lines;
  int64_t unfinished = 0;
  for (const Value& arm : summary["arms"].list()) {
    for (const Value& run : arm["states"].list()) {
      for (const Value& warning : run["warnings"].list()) {
        lines += console::printable(
            fmt::format(
                "{}, seed {}: {}", arm["name"].text(), run["seed"].integer(), warning.text()));
        lines += "\n";
      }
      if (run["state"] == "failed") {
        lines += console::printable(
            fmt::format(
                "{}, seed {} failed, and is in no figure: {}",
                arm["name"].text(),
                run["seed"].integer(),
                run["error"].text()));
        lines += "\n";
      } else if (run["state"] != "finished") {
        ++unfinished;
      }
    }
  }
  if (unfinished > 0) {
    lines += fmt::format("{} run(s) are unfinished, and in no figure.\n", unfinished);
  }
  if (!summary["limit"].is_null()) {
    lines += fmt::format("The figures are limited by --limit {}.\n", summary["limit"].integer());
  }
  return lines;
}

/// One arm's curves, from the runs that have finished.
class ArmCurves {
 public:
  explicit ArmCurves(const Value& arm) {
    std::vector<fs::path> runs;
    std::map<std::string, int64_t> steps;  // An early stop leaves some seeds with fewer.
    for (size_t seed = 0; seed < arm["runs"].list().size(); ++seed) {
      if (arm["states"].list()[seed]["state"] == "finished") {
        for (const StageRow& stage :
             RunFolder::read(runs.emplace_back(arm["runs"].list()[seed].text())).stages()) {
          steps[stage.name] = std::max(steps[stage.name], stage.step);
        }
      }
    }
    std::erase_if(steps, [](const auto& stage) { return stage.second == 0; });
    for (const fs::path& run : runs) {
      add(run, steps);
    }
  }

  /// {STAGE: {NAME: [[step, mean, lowest, highest], ...]}}, over the seeds.
  Record to_record() const {
    return redraft::to_record(stages_, [](const std::vector<Curve>& curves) {
      Record record;
      for (const Curve& curve : curves) {
        List points;
        for (const auto& [step, seeds] : curve.points) {
          const auto [low, high] = seeds.extent();
          points.emplace_back(List{step, rounded(seeds.mean()), rounded(low), rounded(high)});
        }
        record.set(curve.name, std::move(points));
      }
      return record;
    });
  }

 private:
  struct Curve {
    std::string name;
    std::map<int64_t, Pool> points;
  };

  /// A plot shows no more digits, and they would be most of the page.
  static double rounded(double number) {
    return std::strtod(fmt::format("{:.4g}", number).c_str(), nullptr);
  }

  void add(const fs::path& run, const std::map<std::string, int64_t>& steps) {
    const Database database = RunFolder::read(run);
    const Value summary = from_json(read_text(run / "summary.json"));
    for (const auto& [stage, most] : steps) {
      const int64_t width = ((most - 1) / most_points_of_an_arm) + 1;
      for (const CurvePoint& point : database.curves(stage, width)) {
        add(stage, point.name, std::min(most, ((point.last_step / width) + 1) * width), point.mean);
      }
      for (const Value& validation : elements_of(summary["stages"][stage]["validation"])) {
        for (const auto& [metric, figure] : validation["metrics"].record()) {
          add(stage, "validation: " + metric, validation["step"].integer(), figure["mean"]);
        }
      }
    }
  }

  void add(const std::string& stage, const std::string& name, int64_t step, const Value& value) {
    if (!value.is_null()) {
      find_or_add(stages_[stage], name).points[step].add(value.number());
    }
  }

  std::map<std::string, std::vector<Curve>> stages_;
};

}  // namespace

void note_origin(const fs::path& run, const fs::path& origin) {
  Database database(run / RunFolder::database_name, true);
  database.set_fact("shared", Record{{"from", origin.string()}, {"usage", database.fact("usage")}});
}

Record summarise_sweep(const fs::path& folder, const Record& state) {
  const fs::path root = fs::canonical(folder);
  std::vector<std::string> all_runs;
  List arms;
  Value limit;
  bool done = true;
  for (const Value& arm : state["arms"].list()) {
    List runs;
    List states;
    List summaries;
    for (const Value& run : arm["runs"].list()) {
      const fs::path path = root / all_runs.emplace_back(run["folder"].text());
      const bool is_finished = run["state"] == "finished";
      summaries.push_back(is_finished ? from_json(read_text(path / "summary.json")) : Value());
      limit = limit.is_null() ? summaries.back()["limit"] : limit;
      done = done && is_finished;
      states.emplace_back(
          Record{
              {"seed", state["seeds"].list()[runs.size()]},
              {"state", run["state"]},
              {"failed_items", run["failed_items"]},
              {"warnings", warnings_of(summaries.back())},
              {"error", run["error"]}});
      runs.emplace_back(path.string());
    }
    arms.emplace_back(
        Record{
            {"name", arm["name"]},
            {"settings", arm["settings"]},
            {"runs", std::move(runs)},
            {"states", std::move(states)},
            {"stages", stages_of_arm(summaries, arms.empty() ? Value() : arms.front()["stages"])}});
  }
  List shared;
  for (const Value& run : state["shared"].list()) {
    if (exists(root / all_runs.emplace_back(run.text()))) {
      shared.emplace_back((root / run.text()).string());
    }
  }
  return {
      {"format", sweep_format},
      {"done", done},
      {"limit", limit},
      {"seeds", state["seeds"]},
      {"stage_order", stages_in_order(arms)},
      {"arms", std::move(arms)},
      {"shared", std::move(shared)},
      {"models", usage_of_runs(root, std::move(all_runs))}};
}

std::string sweep_table(const Record& summary) {
  return settings_table(summary["arms"].list()) + figures_table(summary) + usage_table(summary) +
         caveat_lines(summary);
}

void write_sweep_page(const fs::path& folder, const Record& summary, bool live) {
  const fs::path root = fs::canonical(folder);
  List reports;
  for (const Value& arm : summary["arms"].list()) {
    List links;
    for (const Value& run : arm["runs"].list()) {
      const fs::path page = fs::path(run.text()) / RunFolder::report_name;
      links.push_back(exists(page) ? Value(page.lexically_relative(root).string()) : Value());
    }
    reports.emplace_back(std::move(links));
  }
  const Record figures{
      {"page", "sweep"},
      {"name", root.filename().string()},
      {"written", std::time(nullptr)},
      {"live", live},
      {"sweep", summary},
      {"reports", std::move(reports)}};
  write_html(root / RunFolder::report_name, figures, [&](std::ostream& page) {
    for (size_t index = 0; const Value& arm : summary["arms"].list()) {
      DataBlock(page, fmt::format("curves-{}", index++)).add(ArmCurves(arm).to_record());
    }
  });
}

}  // namespace redraft
