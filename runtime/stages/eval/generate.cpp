#include "stages/eval/generate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/console.hpp"
#include "stages/eval/model_under_test.hpp"
#include "stages/item_scores.hpp"
#include "store/data_folder.hpp"

namespace redraft {

namespace {

/// A stage that only reshapes or filters its data needs no graph.
const Graph* graph_by_default(const Graphs& graphs) {
  static const Graph empty;
  return graphs.size() == 1 ? &graphs.front() : &empty;
}

}  // namespace

GenerateStage::GenerateStage(const Setting& table, const StageScope& scope)
    : InferenceStage(
          table,
          scope,
          {"columns", "each", "keep", "group", "difficulty", "max_rows"},
          graph_by_default(scope.graphs)),
      rows_(table, graph()),
      group_(table.integer_or("group", 1, 1, 100'000)),
      max_rows_(table.integer_or("max_rows", INT64_MAX)) {
  if (const Setting* keep = table.find("keep")) {
    for (const Setting& port : keep->elements()) {
      keep_.push_back(reference(port));
    }
  }
  if (const Setting* difficulty = table.find("difficulty")) {
    difficulty_.emplace(*difficulty, graph(), group_);
    add_scored(difficulty_->score(), lowest("score", {}));
    if (table.find("tested") == nullptr) {
      set_tested(evident_models_under_test(graph(), {&difficulty_->score(), 1}, dataset()));
    }
  } else if (const Setting* group = table.find("group")) {
    group->fail("'group' is the tries that 'difficulty' scores, so the stage needs that too");
  }
  check_lowest({"score"});
  if (find_named(scope.datasets, name()) != nullptr) {
    table.fail(
        fmt::format(
            "the stage '{}' writes a data set of its own name, which is taken; give it another "
            "'name'",
            name()));
  }
  output_ = &scope.datasets.emplace_back(Dataset::Generated{name(), table.where}, scope.catalog);
}

/// Its columns' types follow from these, and later stages are checked against them.
void GenerateStage::check(const GraphTypes& types) const {
  InferenceStage::check(types);
  for (const Reference& port : keep_) {
    types.expect(port, Type("bool"), "'keep'");
  }
  if (difficulty_) {
    types.expect(difficulty_->score(), Type("number"), "the score of 'difficulty'");
  }
  output_->expect_fields(rows_.columns(types, dataset().fields()));
}

std::string GenerateStage::describe() const {
  std::string line = "writes " + rows_.describe();
  for (const Reference& port : keep_) {
    line += "; keeps " + port.text;
  }
  if (difficulty_) {
    line += fmt::format("; over {} tries, {}", group_, difficulty_->describe());
  }
  if (!tested().empty()) {
    line += fmt::format("; tests {}", fmt::join(tested(), ", "));
  }
  return max_rows_ < INT64_MAX ? fmt::format("{}; up to {} rows", line, max_rows_) : line;
}

/// No more is asked for, and perhaps paid for, than a few rows need.
int64_t GenerateStage::default_batch() const {
  const int64_t lanes = std::max(
      InferenceStage::default_batch(),
      may_end_early() && devices().empty() ? 4 * concurrency() : 0);
  return std::min((lanes + group_ - 1) / group_, max_rows_);
}

/// The score, the ports of `keep`, and then the columns.
std::vector<Reference> GenerateStage::assessed() const {
  std::vector references{difficulty_ ? difficulty_->score() : Reference{.constant = 0}};
  std::ranges::copy(keep_, std::back_inserter(references));
  std::ranges::copy(rows_.references(), std::back_inserter(references));
  return references;
}

/// The item's `rows` from one try, or else what `dropped` it.
Record GenerateStage::apply_filters(const Item& item, const LaneResult& result) const {
  auto reading = result.readings.begin() + 1;
  for (const Reference& port : keep_) {
    const auto& [value, bad_reply] = *reading++;
    if (bad_reply) {
      return {{"dropped", "bad_reply"}};
    }
    if (!value.is_null() && value.kind() != RD_BOOL) {
      throw rd::bad_input(
          fmt::format("'keep' takes bool, but {} is {}", port.text, Type::of(value).name()));
    }
    if (value != Value(true)) {
      return {{"dropped", "keep " + port.text}};
    }
  }
  const std::span<const Reading> cells(reading, rows_.references().size());
  if (std::ranges::any_of(cells, [](const Reading& cell) { return cell.failure != nullptr; })) {
    return {{"dropped", "bad_reply"}};
  }
  List rows = rows_.make(item, cells);
  return rows.empty() ? Record{{"dropped", "each"}} : Record{{"rows", std::move(rows)}};
}

/// The first try that gives rows stands for the item. When none does, the first of all.
Record GenerateStage::apply_filters(const Item& item, std::span<const LaneResult> tries) const {
  for (const LaneResult& result : tries) {
    if (Record filtered = apply_filters(item, result); filtered["dropped"].is_null()) {
      return filtered;
    }
  }
  return apply_filters(item, tries.front());
}

InferenceStage::Findings GenerateStage::assess(
    const Item& item, std::span<const LaneResult> tries) const {
  const auto failed = [this](const FailurePtr& fault) {
    const List unscored = difficulty_ ? List{"kept", "score", "variance"} : List{"kept"};
    return Findings{{{"scores", Record()}, {"unscored", unscored}}, fault};
  };
  for (const LaneResult& result : tries) {
    if (result.fault) {
      return failed(result.fault);
    }
  }
  Record details;
  try {
    details = apply_filters(item, tries);
  } catch (const rd::Error& error) {
    return failed(std::make_shared<Failure>(error.status(), name(), error.what()));
  }

  // An item that is already dropped needs no score, so the scoring nodes may skip it.
  Record figures{{"kept", details["dropped"].is_null()}};
  if (difficulty_ && details["dropped"].is_null()) {
    const double if_bad_reply = score_of_bad_reply(
        lowest("score", GraphScales(graph()).of(difficulty_->score())), sound_values(tries, 0));
    List scores;
    for (const LaneResult& result : tries) {
      const Reading& reading = result.readings.front();
      const Value score = reading.failure ? Value(if_bad_reply) : reading.value;
      if (const FailurePtr fault = check_score(difficulty_->score(), score)) {
        return failed(fault);
      }
      scores.emplace_back(score.number());
    }
    const Spread spread = Spread::of(scores);
    const bool admitted = difficulty_->admits(spread);
    if (!admitted) {
      details = {{"dropped", "difficulty"}};
    }
    details.set("tries", std::move(scores));
    figures = {{"kept", admitted}, {"score", spread.mean}, {"variance", spread.variance}};
  }
  details.set("scores", std::move(figures));
  return {std::move(details), nullptr};
}

bool GenerateStage::has_enough(const Database& database, int64_t begin, int64_t end) {
  if (may_end_early()) {
    for (const ItemRow& item : database.items(name(), begin, end - begin)) {
      rows_so_far_ += std::ssize(rows_of(item));
    }
  }
  return rows_so_far_ >= max_rows_;
}

std::string GenerateStage::why_no_rows(const Yield& yield) const {
  std::vector<std::string> causes;
  for (const auto& [filter, items] : yield.dropped) {
    std::string seen = "the tested node gave no readable reply";
    if (filter.starts_with("keep")) {
      seen = "it was false or null";
    } else if (filter == "each") {
      seen = "the list was empty";
    } else if (filter == "difficulty") {
      seen = fmt::format(
          "it asks for {}, and saw means from {:.4g} to {:.4g} and variances from {:.4g} to {:.4g}",
          difficulty_->describe(),
          yield.least.mean,
          yield.most.mean,
          yield.least.variance,
          yield.most.variance);
    }
    causes.push_back(fmt::format("'{}' dropped {} ({})", filter, items, seen));
  }
  std::string advice = causes.empty() ? "" : " A changed filter needs another --out.";
  if (yield.failed > 0) {
    advice += " --retry-failed asks for the failed ones again.";
    causes.push_back(
        fmt::format("{} failed (the first with: {})", yield.failed, yield.first_failure));
  }
  return fmt::format(
      "the stage '{}' kept none of its {} items: {}.{}",
      name(),
      dataset().count(),
      fmt::join(causes, "; "),
      advice);
}

void GenerateStage::finish(RunFolder& folder, bool was_done) const {
  if (was_done && exists(folder.data(name()))) {
    return;
  }
  Yield yield{max_rows_};
  folder.database().for_each_item(name(), [&](const ItemRow& item) { yield.add(item); });
  if (group_ > 1 && yield.most.variance == 0) {
    console::warn(
        fmt::format(
            "{}: each item scored alike on all {} tries; if the model is greedy, name it in "
            "'tested' and set sampling = {{ temperature = 1 }}",
            name(),
            group_));
  }
  if (yield.rows == 0) {
    throw rd::Error(RD_FATAL, why_no_rows(yield));
  }
  write_data_folder(folder.path(), folder.data(name()), [&](const VisitRow& visit) {
    int64_t left = yield.rows;
    folder.database().for_each_item(name(), [&](const ItemRow& item) {
      console::throw_if_cancelled();
      for (const Value& row : rows_of(item).first(std::min(left, std::ssize(rows_of(item))))) {
        visit(row.record());
        --left;
      }
    });
  });
}

}  // namespace redraft
