#include "report/across_runs.hpp"

#include <fmt/format.h>

#include <set>

#include "base/fields.hpp"
#include "report/statistics.hpp"

namespace redraft {

namespace {

/// Two points always lie on a line.
constexpr size_t fewest_runs = 3;

/// A larger matrix cannot be read.
constexpr size_t most_categories = 40;

/// The mean of one figure in each run, or null.
List means_in(const List& runs, const Pick& figure) {
  List means;
  for (const Value& run : runs) {
    means.push_back(figure(run)["mean"]);
  }
  return means;
}

/// Over the runs that have both.
Record correlate_means(const List& first, const List& second) {
  std::vector<double> x;
  std::vector<double> y;
  for (size_t run = 0; run < first.size(); ++run) {
    if (!first[run].is_null() && !second[run].is_null()) {
      x.push_back(first[run].number());
      y.push_back(second[run].number());
    }
  }
  Record cell{{"pearson", {}}, {"spearman", {}}, {"n", x.size()}};
  if (const std::optional<double> r = pearson(x, y).value; r && x.size() >= fewest_runs) {
    cell.set("pearson", *r);
    cell.set("spearman", *spearman(x, y).value);
  }
  return cell;
}

Record correlation_matrix(List labels, const std::vector<List>& series) {
  List rows;
  for (const List& first : series) {
    List row;
    for (const List& second : series) {
      row.emplace_back(correlate_means(first, second));
    }
    rows.emplace_back(std::move(row));
  }
  return {{"labels", std::move(labels)}, {"matrix", std::move(rows)}};
}

void add_field_correlations(
    List& found, const std::string& stage, const List& runs, const std::string& field) {
  const auto labels = keys_of_any(runs, [&](auto& run) -> auto& { return run["by"][field]; });
  if (labels.size() < 2 || labels.size() > most_categories || runs.size() < fewest_runs) {
    return;
  }
  for (const std::string& metric : metrics_of_any(runs)) {
    std::vector<List> series;
    series.reserve(labels.size());
    for (const std::string& label : labels) {
      series.push_back(
          means_in(runs, [&](auto& run) -> auto& { return run["by"][field][label][metric]; }));
    }
    Record entry = correlation_matrix({labels.begin(), labels.end()}, series);
    entry.set("stage", stage);
    entry.set("field", field);
    entry.set("metric", metric);
    found.emplace_back(std::move(entry));
  }
}

List under_key(const List& tables, const std::string& key) {
  List values;
  for (const Value& table : tables) {
    values.push_back(table[key]);
  }
  return values;
}

std::vector<std::string> keys_in(const List& tables) {
  return keys_of_any(tables, std::identity());
}

void add_differences(Record& found, const std::string& path, const List& values) {
  const auto is_table = [](const Value& value) {
    return value.is_null() || value.kind() == RD_RECORD;
  };
  if (std::ranges::all_of(values, is_table)) {
    for (const std::string& key : keys_in(values)) {
      add_differences(found, fmt::format("{}.{}", path, key), under_key(values, key));
    }
  } else if (std::ranges::count(values, values.front()) < std::ssize(values)) {
    found.set(path, values);
  }
}

}  // namespace

std::vector<std::string> keys_of_any(const List& runs, const Pick& pick) {
  std::vector<std::string> keys;
  std::set<std::string> seen;
  for (const Value& run : runs) {
    for (const auto& [key, ignored] : fields_of(pick(run))) {
      if (seen.insert(key).second) {
        keys.push_back(key);
      }
    }
  }
  return keys;
}

std::vector<std::string> metrics_of_any(const List& runs) {
  return keys_of_any(runs, [](auto& run) -> auto& { return run["metrics"]; });
}

Record metric_correlations(const Record& stages) {
  List labels;
  std::vector<List> series;
  for (const auto& [stage, runs] : stages) {
    for (const std::string& metric : metrics_of_any(runs.list())) {
      labels.emplace_back(List{stage, metric});
      series.push_back(
          means_in(runs.list(), [&](auto& run) -> auto& { return run["metrics"][metric]; }));
    }
  }
  return correlation_matrix(std::move(labels), series);
}

List category_correlations(const Record& stages) {
  List found;
  for (const auto& [stage, runs] : stages) {
    for (const auto& field :
         keys_of_any(runs.list(), [](auto& run) -> auto& { return run["by"]; })) {
      add_field_correlations(found, stage, runs.list(), field);
    }
  }
  return found;
}

Record model_differences(const List& runs) {
  Record found;
  for (const std::string& name : keys_in(runs)) {
    const List models = under_key(runs, name);
    if (std::ranges::count(models, Value()) == std::ssize(models) - 1) {
      found.set(name + ".use", under_key(models, "use"));  // Only one run has it.
    } else {
      add_differences(found, name, models);
    }
  }
  return found;
}

Record config_differences(const List& runs) {
  Record found;
  for (const std::string& name : keys_in(runs)) {
    add_differences(found, name, under_key(runs, name));
  }
  return found;
}

}  // namespace redraft
