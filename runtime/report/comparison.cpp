#include "report/comparison.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glib.h>

#include <deque>
#include <redraft/cxx/suggest.hpp>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "base/json.hpp"
#include "base/location.hpp"
#include "report/across_runs.hpp"
#include "report/paired.hpp"
#include "report/run_operand.hpp"
#include "report/summary.hpp"
#include "report/table.hpp"
#include "store/run_folder.hpp"

namespace redraft {

namespace {

constexpr int comparison_format = 1;

/// A run, with the eval stages of it that take part, and its training stages.
struct Contender {
  Contender(const std::string& operand, const RunOperand& parts)
      : operand(operand),
        folder(parts.folder),
        database(RunFolder::read(parts.folder)),
        name(canonical(parts.folder).filename()),
        summary(summarise(database)) {
    for (const auto& [stage, figures] : summary["stages"].record()) {
      if (figures["kind"] == Value("eval")) {
        stages.push_back(stage);
      } else if (!figures["steps"].is_null()) {
        trained.push_back(stage);
      }
    }
    if (stages.empty() && trained.empty()) {
      throw UsageError({operand}, "this run has no eval or training stage with results to compare");
    }
    if (parts.stage) {
      if (!has(*parts.stage)) {
        const std::string hint = rd::did_you_mean(*parts.stage, stages);
        throw UsageError({operand}, "the run has no eval stage of that name" + hint);
      }
      stages = {*parts.stage};
      name += ":" + *parts.stage;
    }
  }

  bool has(const std::string& stage) const { return std::ranges::count(stages, stage) > 0; }

  /// The stage of the same name, or the only one when the baseline has only one too.
  std::optional<std::string> counterpart(const Contender& baseline, const std::string& of) const {
    if (stages.size() == 1 && baseline.stages.size() == 1) {
      return stages.front();
    }
    return has(of) ? std::optional(of) : std::nullopt;
  }

  /// The figures of one of its stages, with that `stage`'s name.
  Record figures_of(const std::string& stage) const {
    Record figures = summary["stages"][stage].record();
    figures.set("stage", stage);
    return figures;
  }

  /// What it was begun with, but for its models.
  Record config() const {
    const Value identity = database.fact("identity");
    Record begun;
    for (const StageRow& stage : database.stages()) {
      begun.set(stage.name, without_field(stage.settings.record(), "name"));
    }
    return {
        {"seed", identity["seed"]},
        {"--limit", identity["--limit"]},
        {"stages", std::move(begun)},
        {"data", identity["data"]},
        {"graphs", identity["graphs"]}};
  }

  std::string operand;
  std::filesystem::path folder;
  Database database;
  std::string name;
  Record summary;
  std::vector<std::string> stages;
  std::vector<std::string> trained;
};

/// Two runs that train can be compared by their curves alone, if one has evaluated nothing.
bool has_only_curves(const Contender& run, const Contender& baseline) {
  return !run.trained.empty() && !baseline.trained.empty() &&
         (run.stages.empty() || baseline.stages.empty());
}

void require_a_counterpart(const Contender& run, const Contender& baseline) {
  const auto has_one = [&](const std::string& stage) {
    return run.counterpart(baseline, stage).has_value();
  };
  if (std::ranges::none_of(baseline.stages, has_one) && !has_only_curves(run, baseline)) {
    throw UsageError(
        {run.operand},
        fmt::format(
            "its eval stages ({}) share no name with those of {} ({}); give both as RUN:STAGE",
            fmt::join(run.stages, ", "),
            baseline.operand,
            fmt::join(baseline.stages, ", ")));
  }
}

/// For each run, its stage's summary with its `difference` and `flips` from the baseline; or null.
List compare_stage(const std::deque<Contender>& runs, const std::string& stage) {
  const Contender& baseline = runs.front();
  const ScoredItems before(baseline.database, stage);
  const auto changes = [&](const Contender& run, const std::string& its_stage) {
    const ScoredItems items(run.database, its_stage);
    const auto doubtful = unshared_pictures(before.contents, items.contents);
    if (doubtful.empty()) {
      return changes_between(before, items);
    }
    return changes_between(
        ScoredItems(baseline.database, stage, {doubtful, baseline.folder}),
        ScoredItems(run.database, its_stage, {doubtful, run.folder}));
  };
  List entries;
  for (const Contender& run : runs) {
    Value& entry = entries.emplace_back();
    if (const auto own = run.counterpart(baseline, stage)) {
      Record figures = run.figures_of(*own);
      if (&run != &baseline) {
        const auto [difference, flips] = changes(run, *own);
        figures.set("difference", difference);
        figures.set("flips", flips);
        require_unambiguous(
            figures["difference"]["ambiguous"].integer(), run.operand, baseline.operand);
      }
      entry = std::move(figures);
    }
  }
  return entries;
}

/// For each training stage of any run, its summary in each; or null. Where no run has more than
/// one, they are matched whatever their names.
Record training_stages(const std::deque<Contender>& runs) {
  const bool has_several =
      std::ranges::any_of(runs, [](const Contender& run) { return run.trained.size() > 1; });
  Record stages;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (const std::string& own : runs[run].trained) {
      const std::string name = has_several || stages.empty() ? own : stages.begin()->first;
      List entries = stages[name].is_null() ? List(runs.size()) : stages[name].list();
      entries[run] = runs[run].figures_of(own);
      stages.set(name, std::move(entries));
    }
  }
  return stages;
}

void require_a_pair(const std::deque<Contender>& runs, size_t run, const Record& stages) {
  for (const auto& [stage, entries] : stages) {
    const Value& entry = entries.list()[run];
    if (!entry.is_null() && entry["difference"]["pairs"].integer() > 0) {
      return;
    }
  }
  throw UsageError(
      {runs[run].operand},
      fmt::format(
          "none of its items has the id of one in {}, or its fields where there are no ids, so "
          "there is nothing to compare; were they run on the same data?",
          runs.front().operand));
}

std::string pairing_notes(const std::string& stage, const std::string& run, const Value& entry) {
  std::string notes;
  const auto note = [&](const char* count, std::string_view what) {
    if (const Value& items = entry["difference"][count]; !items.is_null() && items.integer() > 0) {
      notes += fmt::format("{}, {}: {} {}\n", stage, run, items.integer(), what);
    }
  };
  note("only_in_baseline", "of the baseline's items are missing here, and left out of the pairs");
  note("only_here", "items are missing in the baseline, and left out of the pairs");
  note("different_prompts", "pairs share an id but not a prompt; is the data the same?");
  for (const auto& [field, pairs] : fields_of(entry["difference"]["different_fields"])) {
    if (field != "prompt") {
      notes += fmt::format(
          "{}, {}: {} pairs differ in the field '{}'\n",
          stage,
          run,
          pairs.integer(),
          console::printable(field));
    }
  }
  if (entry["done"] == Value(false)) {
    notes += fmt::format("{}, {}: the stage is unfinished\n", stage, run);
  }
  return notes;
}

/// An option may be a whole prompt.
std::string option_cell(const Value& value) {
  constexpr glong most_letters = 60;
  std::string text = value.is_null() ? "-" : console::printable(to_label(value));
  if (g_utf8_strlen(text.c_str(), -1) <= most_letters) {
    return text;
  }
  const char* end = g_utf8_offset_to_pointer(text.c_str(), most_letters);
  return std::string(text.c_str(), end) + "...";
}

/// Of both kinds; empty when there are none.
std::string differences_table(const Record& comparison) {
  Rows rows{{"the runs differ in"}};
  for (const Value& name : comparison["runs"].list()) {
    rows.front().push_back(name.text());
  }
  const auto add_rows = [&](const char* prefix, const Value& differences) {
    for (const auto& [key, values] : differences.record()) {
      auto& row = rows.emplace_back(std::vector{prefix + key});
      std::ranges::transform(values.list(), std::back_inserter(row), option_cell);
    }
  };
  add_rows("", comparison["config_differences"]);
  add_rows("models.", comparison["model_differences"]);
  return table_unless_empty(rows);
}

}  // namespace

Record compare_runs(const std::vector<std::string>& operands) {
  std::deque<Contender> runs;
  for (const std::string& operand : operands) {
    runs.emplace_back(operand, split_run_operand(operand));
    require_a_counterpart(runs.back(), runs.front());
  }
  const std::vector<std::string> short_names = names_of(runs);
  const bool are_distinct = std::set(short_names.begin(), short_names.end()).size() == runs.size();
  const std::vector<std::string>& names = are_distinct ? short_names : operands;

  Record stages;
  for (const std::string& stage : runs.front().stages) {
    stages.set(stage, compare_stage(runs, stage));
  }
  for (size_t run = 1; run < runs.size(); ++run) {
    if (!has_only_curves(runs[run], runs.front())) {
      require_a_pair(runs, run, stages);
    }
  }
  List models;
  List configs;
  List seeds;
  for (const Contender& run : runs) {
    models.push_back(run.summary["model_options"]);
    seeds.push_back(configs.emplace_back(run.config())["seed"]);
  }
  return {
      {"format", comparison_format},
      {"runs", List(names.begin(), names.end())},
      {"seeds", std::move(seeds)},
      {"stages", stages},
      {"training", training_stages(runs)},
      {"config_differences", config_differences(configs)},
      {"model_differences", model_differences(models)},
      {"metric_correlations", metric_correlations(stages)},
      {"category_correlations", category_correlations(stages)}};
}

std::string comparison_table(const Record& comparison) {
  const List& names = comparison["runs"].list();
  Rows rows{
      {"stage",
       "metric",
       "run",
       "mean",
       "95% interval",
       "n",
       "failed",
       "difference",
       "95% interval",
       "pairs"}};
  std::string notes;
  const Record& evaluated = comparison["stages"].record();
  for (const auto& [stage, entries] :
       evaluated.empty() ? comparison["training"].record() : evaluated) {
    const List& runs = entries.list();
    for (const std::string& metric : metrics_of_any(runs)) {
      for (size_t run = 0; run < runs.size(); ++run) {
        if (const Value& figure = runs[run]["metrics"][metric]; !figure.is_null()) {
          auto& row = rows.emplace_back(std::vector{stage, metric, names[run].text()});
          add_figure_cells(row, figure);
          row.push_back(std::to_string(figure["failed"].integer()));
          if (const Value& paired = runs[run]["difference"]["metrics"][metric]; !paired.is_null()) {
            add_figure_cells(row, paired);
          }
          row.resize(rows.front().size());
          row.push_back(caveats(runs[run], figure));
        }
      }
    }
    for (size_t run = 0; run < runs.size(); ++run) {
      notes += pairing_notes(stage, names[run].text(), runs[run]);
    }
  }
  return fmt::format(
      "{}\n{}A difference is the run less {}, over the items that both scored.\n{}",
      align_columns(rows),
      differences_table(comparison),
      names.front().text(),
      notes);
}

}  // namespace redraft
