#include "report/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "base/json.hpp"
#include "memory/size.hpp"
#include "stages/progress.hpp"

namespace redraft {

namespace {

/// A line for each metric of each group would then run to pages.
bool has_many_metrics(const Value& stage) {
  return stage["metrics"].record().size() > 2;
}

/// For each field in `by`, a table with a row for each group and a column for each metric.
std::string group_tables(const std::string& name, const Value& stage) {
  std::string text;
  if (stage["by"].is_null() || !has_many_metrics(stage)) {
    return text;
  }
  for (const auto& [key, groups] : stage["by"].record()) {
    Rows rows{{fmt::format("{} by {}", name, key)}};
    for (const auto& [metric, overall] : stage["metrics"].record()) {
      rows.front().push_back(metric);
    }
    for (const auto& [label, metrics] : groups.record()) {
      std::vector<std::string>& row = rows.emplace_back(std::vector{label_cell(label)});
      for (const auto& [metric, overall] : stage["metrics"].record()) {
        row.push_back(number_cell(metrics[metric]["mean"]));
        if (const Value& failed = metrics[metric]["failed"];
            !failed.is_null() && failed.integer() > 0) {
          row.back() += fmt::format(" ({} failed)", failed.integer());
        }
      }
    }
    text += align_columns(rows) + "\n";
  }
  return text;
}

void add_metrics(
    Rows& rows,
    const std::string& name,
    const Value& stage,
    const Value& metrics,
    const std::string& group) {
  for (const auto& [metric, figure] : metrics.record()) {
    if (metric.starts_with("train/") && !metric.starts_with("train/flat_groups") &&
        !metric.starts_with("train/bad_replies")) {
      continue;  // The other diagnostics are for summary.json.
    }
    std::vector<std::string>& row = rows.emplace_back(std::vector{name, metric + group});
    add_figure_cells(row, figure);
    row.insert(row.end(), {std::to_string(figure["failed"].integer()), "", caveats(stage, figure)});
  }
}

std::string group_suffix(const std::string& key, const std::string& label) {
  return fmt::format(" ({} = {})", key, label_cell(label));
}

void add_stage(Rows& rows, const std::string& name, const Value& stage) {
  constexpr size_t time_column = 6;
  const size_t first = rows.size();
  add_metrics(rows, name, stage, stage["metrics"], "");
  if (!stage["by"].is_null() && !has_many_metrics(stage)) {
    for (const auto& [key, groups] : stage["by"].record()) {
      for (const auto& [label, metrics] : groups.record()) {
        add_metrics(rows, name, stage, metrics, group_suffix(key, label));
      }
    }
  }
  if (rows.size() == first) {
    rows.push_back({name, "(none)", "-", "-", "-", "-", "", caveats(stage, {})});
  }
  rows[first][time_column] = format_duration(stage["seconds"].number());
}

/// The confusion matrices, and the calibration bins of the whole data but not of each group.
std::string classification_tables(const Record& stages) {
  Rows confusion{{"confusion", "true yes", "false yes", "false no", "true no"}};
  Rows bins{{"calibration", "bin", "mean probability", "share of yes", "n"}};
  const auto add = [&](const std::string& stage, const Value& metrics, const std::string& group) {
    for (const auto& [metric, figure] : metrics.record()) {
      const std::string label =
          fmt::format("{}: {}{}", stage, metric.substr(0, metric.rfind('.')), group);
      if (const Value& counts = figure["confusion"]; !counts.is_null()) {
        auto& row = confusion.emplace_back(std::vector{label});
        std::ranges::transform(
            counts.record() | std::views::values, std::back_inserter(row), to_label);
      }
      for (const Value& bin : group.empty() ? elements_of(figure["bins"]) : List()) {
        bins.push_back(
            {label,
             interval_cell(List{bin["low"], bin["high"]}),
             number_cell(bin["confidence"]),
             number_cell(bin["share"]),
             to_label(bin["n"])});
      }
    }
  };
  for (const auto& [name, stage] : stages) {
    add(name, stage["metrics"], "");
    for (const auto& [key, groups] : fields_of(stage["by"])) {
      for (const auto& [label, metrics] : groups.record()) {
        add(name, metrics, group_suffix(key, label));
      }
    }
  }
  return table_unless_empty(confusion) + table_unless_empty(bins);
}

/// Empty unless some stage draws more than once for an item.
std::string editor_calls_table(const Record& stages) {
  Rows rows{{"stage", "editor calls", "for an item"}};
  bool scales = false;
  for (const auto& [name, stage] : stages) {
    if (const Value& calls = stage["editor_calls"]; !calls.is_null()) {
      rows.push_back({name, std::to_string(calls["total"].integer()), number_cell(calls["mean"])});
      scales = scales || calls["mean"].number() > 1;
    }
  }
  return scales ? align_columns(rows) + "\n" : "";
}

/// Each eval stage less the last one before it on the same data.
std::string paired_table(const Record& stages) {
  Rows rows{{"paired", "metric", "difference", "95% interval", "pairs"}};
  for (const auto& [name, stage] : stages) {
    if (const Value& against = stage["against"]; !against.is_null()) {
      const auto& [earlier, difference] = *std::prev(against.record().end());
      const std::string label = fmt::format("{} - {}", name, earlier);
      for (const auto& [metric, figure] : difference["metrics"].record()) {
        add_figure_cells(rows.emplace_back(std::vector{label, metric}), figure);
      }
    }
  }
  return table_unless_empty(rows);
}

/// "before: <what>: 2 refused, 1 timed_out", or nothing.
std::string count_line(
    const std::string& stage, const Value& causes, std::string_view what, const char* link = " ") {
  if (causes.is_null() || causes.record().empty()) {
    return {};
  }
  std::string detail;
  for (const auto& [cause, count] : causes.record()) {
    detail += fmt::format("{}{}{}{}", detail.empty() ? "" : ", ", count.integer(), link, cause);
  }
  return fmt::format("{}: {}: {}\n", stage, what, detail);
}

/// "pairs: kept 25 of 64 items, and wrote 50 rows to data/pairs", and what dropped the others.
std::string yield_lines(const std::string& name, const Value& stage) {
  if (stage["rows"].is_null()) {
    return {};
  }
  return fmt::format(
      "{0}: kept {1} of {2} items, and wrote {3} rows to data/{0}\n{4}",
      name,
      stage["kept"].integer(),
      stage["items"].integer(),
      stage["rows"].integer(),
      count_line(name, stage["dropped"], "items dropped", " by "));
}

/// How its validations went, and its warnings.
std::string training_lines(const std::string& name, const Value& stage) {
  std::string lines;
  if (stage["stopped_early"] == Value(true)) {
    lines += fmt::format("{}: stopped early at step {}\n", name, stage["steps"].integer());
  }
  for (const Value& one : elements_of(stage["validation"])) {
    const bool is_best = one["step"] == stage["best_step"];
    if (is_best || one["step"] == stage["steps"]) {
      lines += fmt::format(
          "{}: validation at step {}{}:", name, one["step"].integer(), is_best ? ", the best" : "");
      for (const auto& [metric, figure] : one["metrics"].record()) {
        lines += fmt::format("  {} {}", console::printable(metric), number_cell(figure["mean"]));
      }
      lines += "\n";
    }
  }
  if (const Value& failed = stage["validation_failures"]; !failed.is_null() && failed != Value(0)) {
    lines += fmt::format("{}: {} item(s) failed in its validations\n", name, failed.integer());
  }
  for (const Value& warning : elements_of(stage["warnings"])) {
    lines += fmt::format("{}: {}\n", name, console::printable(warning["message"].text()));
  }
  return lines;
}

std::string unscored_line(
    const std::string& stage, const std::string& metric, const Value& figure) {
  constexpr int64_t most_named = 10;
  if (figure["n"].integer() + figure["failed"].integer() == 0) {
    return fmt::format(
        "{}: '{}' was null for every item; if some should have it, check its fields' names\n",
        stage,
        metric);
  }
  if (figure["unscored"].is_null()) {
    return {};
  }
  const auto ids = figure["unscored_ids"].list() | std::views::take(most_named) |
                   std::views::transform(&Value::text);
  return fmt::format(
      "{}: '{}' was null for {} item(s), which its figure leaves out: {}{}\n",
      stage,
      metric,
      figure["unscored"].integer(),
      console::printable(fmt::to_string(fmt::join(ids, ", "))),
      figure["unscored"].integer() > most_named ? ", ..." : "");
}

std::string hints(const std::string& name, const Value& stage) {
  std::string lines;
  if (const Value& bad = stage["first_bad_reply"]; !bad.is_null()) {
    lines += fmt::format(
        "{}: the first bad reply, at '{}': {}\n",
        name,
        bad["node"].text(),
        console::printable(bad["message"].text()));
    if (const Value& nodes = stage["tested_nodes"]; stage["tested"].is_null() && !nodes.is_null()) {
      lines += fmt::format(
          "{}: took '{}' as the tested model; if that is a judge, name another node in the stage's "
          "'tested', or set tested = \"\"\n",
          name,
          fmt::join(nodes.list() | std::views::transform(&Value::text), "' and '"));
    }
  }
  for (const auto& [metric, figure] : stage["metrics"].record()) {
    lines += unscored_line(name, metric, figure);
  }
  const Value& failures = stage["failures"];
  const bool tests_none = stage["tested_nodes"].is_null() || stage["tested_nodes"].list().empty();
  if (stage["steps"].is_null() && stage["tested"].is_null() && tests_none &&
      (!failures["unreadable"].is_null() || !failures["cut_off"].is_null() ||
       !failures["refused"].is_null())) {
    lines += name + ": if those replies are the evaluated model's, name its node in 'tested'\n";
  }
  return lines;
}

}  // namespace

std::string label_cell(const std::string& label) {
  return label.empty() ? R"("")" : label;
}

std::string number_cell(const Value& number) {
  return number.is_null() ? "-" : fmt::format("{:.3f}", number.number());
}

std::string interval_cell(const Value& ends) {
  return ends.is_null() ? "-" : number_cell(ends.list()[0]) + " to " + number_cell(ends.list()[1]);
}

void add_figure_cells(std::vector<std::string>& row, const Value& figure) {
  row.insert(
      row.end(),
      {number_cell(figure["mean"]),
       interval_cell(figure["interval"]),
       std::to_string(figure["n"].integer())});
}

std::string caveats(const Value& stage, const Value& figure) {
  std::vector<std::string> parts;
  if (trains(stage) && !figure.is_null()) {
    parts.emplace_back("in the last tenth of training");
  }
  if (!figure["undefined"].is_null()) {
    parts.push_back(figure["undefined"].text());
  }
  if (!figure["clusters"].is_null()) {
    parts.push_back(fmt::format("{} cluster(s)", figure["clusters"].integer()));
  }
  const Value& data = trains(stage) ? Value() : stage["data"];
  if (stage["done"] == Value(false)) {
    parts.push_back(
        data.is_null()
            ? "unfinished"
            : fmt::format(
                  "unfinished: {} of {} items", stage["items"].integer(), data["items"].integer()));
  }
  if (!stage["limit"].is_null()) {
    parts.push_back(
        data["items"] == data["all"]
            ? fmt::format("limited by --limit {}", stage["limit"].integer())
            : fmt::format(
                  "limited to {} of {} items", data["items"].integer(), data["all"].integer()));
  }
  if (const Value* range = figure.is_null() ? nullptr : figure.record().find("range")) {
    parts.push_back(
        "with the failed: " +
        (range->is_null() ? "any, as no scale is known" : interval_cell(*range)));
  }
  if (!figure["unscored"].is_null()) {
    parts.push_back(fmt::format("{} unscored", figure["unscored"].integer()));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

std::string usage_table(const Record& summary) {
  Rows rows{{"model", "calls", "cache hits", "tokens in", "tokens out", "cost"}};
  for (const auto& [name, usage] : summary["models"].record()) {
    if (usage["hits"] == Value(0) && usage["input_tokens"] == Value(0) && usage["cost"].is_null() &&
        !usage["remote"].boolean()) {
      continue;
    }
    std::vector<std::string>& row = rows.emplace_back(std::vector{name});
    for (const char* count : {"calls", "hits", "input_tokens", "output_tokens"}) {
      row.push_back(std::to_string(usage[count].integer()));
    }
    row.push_back(usage["cost"].is_null() ? "-" : fmt::format("{:.4f}", usage["cost"].number()));
  }
  return table_unless_empty(rows);
}

std::string align_columns(Rows rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (auto& row : rows) {
    std::ranges::transform(row, row.begin(), console::printable);
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:<{}}", row[column], widths[column] + 2);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string table_unless_empty(const Rows& rows) {
  return rows.size() > 1 ? align_columns(rows) + "\n" : "";
}

std::string summary_table(const Record& summary) {
  Rows rows{{"stage", "metric", "mean", "95% interval", "n", "failed", "time"}};
  std::string groups;
  std::string notes;
  for (const auto& [name, stage] : summary["stages"].record()) {
    add_stage(rows, name, stage);
    groups += group_tables(name, stage);
    notes += yield_lines(name, stage);
    const char* failed = stage["steps"].is_null()
                             ? "failed items, counted beside each figure"
                             : "failed items over all steps, of which the table has the last tenth";
    notes += count_line(name, stage["failures"], failed);
    notes +=
        count_line(name, stage["bad_replies"], "bad replies of the tested model, scored lowest");
    notes += hints(name, stage) + training_lines(name, stage);
  }
  if (const List& to_come = summary["stages_to_come"].list(); !to_come.empty()) {
    notes += fmt::format(
        "The run is unfinished. Not begun: {}\n",
        fmt::join(to_come | std::views::transform(&Value::text), ", "));
  }
  std::string peaks;
  for (const auto& [device, memory] : summary["memory"].record()) {
    const int64_t swaps = memory["swaps"].integer();
    peaks += fmt::format(
        "{}{} on {}{}",
        peaks.empty() ? "" : ", ",
        format_size(memory["peak"].integer()),
        device,
        swaps > 0 ? fmt::format(" ({} swaps)", swaps) : "");
  }
  return fmt::format(
      "{}\n{}{}{}{}{}Peak memory in tensors and images: {}\n",
      align_columns(rows),
      groups + classification_tables(summary["stages"].record()),
      editor_calls_table(summary["stages"].record()),
      paired_table(summary["stages"].record()),
      usage_table(summary),
      notes,
      peaks);
}

}  // namespace redraft
