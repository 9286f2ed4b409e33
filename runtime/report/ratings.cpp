#include "report/ratings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>
#include <ranges>

#include "base/json.hpp"
#include "config/load.hpp"
#include "report/port_reader.hpp"
#include "report/run_operand.hpp"
#include "report/summary.hpp"
#include "stages/dataset.hpp"
#include "stages/metric.hpp"
#include "stages/score/output_source.hpp"
#include "store/run_folder.hpp"

namespace redraft {

namespace {

using Strings = std::vector<std::string>;

/// What the user `asked` for with `flag`, or else the only choice.
std::string asked_or_only(
    const RatingsRequest& request,
    const std::optional<std::string>& asked,
    std::string_view flag,
    std::string_view what,
    const Strings& choices) {
  const Setting given{
      std::string(what), {request.source}, Setting::Shape::scalar, asked.value_or("")};
  if (asked) {
    const auto is_alike = [&](const std::string& choice) { return boost::iequals(choice, *asked); };
    if (std::ranges::count_if(choices, is_alike) == 1) {
      return *std::ranges::find_if(choices, is_alike);
    }
    return given.choice(what, choices);
  }
  if (choices.size() != 1) {
    given.fail(
        choices.empty()
            ? fmt::format("it has no {}", what)
            : fmt::format("choose the {} with {} among: {}", what, flag, fmt::join(choices, ", ")));
  }
  return choices.front();
}

std::string plain_word(const Value& cell) {
  return boost::to_lower_copy(boost::trim_copy(cell.text()));
}

bool is_blank(const Value& cell) {
  if (cell.kind() != RD_TEXT) {
    return cell.is_null() || (cell.kind() == RD_REAL && std::isnan(cell.number()));
  }
  static const std::set<std::string> blanks{"", "na", "n/a", "#n/a", "nan", "null"};
  return blanks.contains(plain_word(cell));
}

/// A list holds several ratings.
void add_cell(Ratings& ratings, const std::string& id, const Value& cell) {
  if (cell.kind() == RD_LIST) {
    for (const Value& element : cell.list()) {
      add_cell(ratings, id, element);
    }
  } else if (!is_blank(cell)) {
    ratings.items[id].push_back(cell.kind() == RD_TEXT ? plain_word(cell) : cell);
  }
}

/// pandas writes 1 as 1.0 in a column that has a gap.
std::string id_in(const Value& cell) {
  std::string id = boost::trim_copy(to_key(cell));
  const bool is_whole =
      id.size() > 2 && id.ends_with(".0") && id.find_first_not_of("0123456789") == id.size() - 2;
  return is_whole ? id.substr(0, id.size() - 2) : id;
}

/// An item is unrated until it has a rating. Its first row gives its content.
void add_item(Ratings& ratings, const std::string& id, ItemContent content) {
  if (!ratings.failed.contains(id) && ratings.unrated.insert(id).second) {
    ratings.ids.push_back(id);
    ratings.contents.push_back(std::move(content));
  }
}

/// Labels the item's ratings that have no label yet, with its row's value for each field of `by`.
void label_ratings(Ratings& ratings, const std::string& id, const Record& row, const Strings& by) {
  const auto rated = ratings.items.find(id);
  if (rated == ratings.items.end()) {
    return;
  }
  for (const std::string& field : by) {
    const std::string name = field.starts_with("item.") ? field.substr(5) : field;
    const Value value = row.find(name) != nullptr ? row[name] : follow(row, split_path(name));
    ratings.labels[field][id].resize(rated->second.size(), value.is_null() ? value : id_in(value));
  }
}

/// What an item's stored scores come to as ratings.
List ratings_from(const Value& scores, const Ratings& side) {
  if (scores.is_null()) {
    return {};
  }
  List ratings = scores.kind() == RD_LIST ? scores.list() : List{scores};
  if (side.is_pooled) {
    Pool pool;
    for (const Value& score : ratings) {
      pool.add(score.number());
    }
    ratings = List(1, pool.mean());
  }
  return ratings;
}

/// Nothing when the item failed. A stage may store its lowest score for a failure or a bad reply,
/// but no judge gave that.
std::optional<List> metric_ratings(const ItemRow& item, const Ratings& side) {
  if (!item.details["bad_reply"].is_null() || has_failed_in(item.details, side.score)) {
    return std::nullopt;
  }
  return ratings_from(item.details["scores"][side.score], side);
}

std::set<std::string> scored_metrics(const Database& database, const std::string& stage) {
  std::set<std::string> metrics;
  database.for_each_item(stage, [&](const ItemRow& item) {
    for (const auto& [name, scores] : item.details["scores"].record()) {
      metrics.insert(name);
    }
  });
  return metrics;
}

Ratings read_rated_run(const RatingsRequest& request) {
  const RunOperand run = split_run_operand(request.source);
  const std::string stage =
      asked_or_only(request, run.stage, "RUN:STAGE", "eval stage", eval_stages_of(run.folder));
  const Database database = RunFolder::read(run.folder);
  const std::set<std::string> metrics = scored_metrics(database, stage);
  Ratings ratings{.source = request.source, .score = request.score.value_or(""), .is_run = true};
  const std::optional<PortReader> port =
      request.score && !metrics.contains(ratings.score)
          ? PortReader::find(database, stage, ratings.score, request.source)
          : std::nullopt;
  if (!port) {
    ratings.score = asked_or_only(
        request, request.score, "--score", "metric or NODE.PORT", {metrics.begin(), metrics.end()});
    const std::vector<StageRow> stages = database.stages();
    const Record declared =
        declaration_of(find_named(stages, stage)->settings["metrics"], ratings.score);
    ratings.is_pooled = declared["ports"].kind() == RD_LIST && declared["ports"].list().size() > 1;
    ratings.percent_of = to_interval(declared["percent_of"]);
  }
  const ByPixels by_pixels{request.by_pixels, run.folder};
  const auto add = [&](const ItemRow& item) {
    const bool by_field = request.id && *request.id != "id";
    const Value id = by_field ? item.details["item"][*request.id] : item.id;
    if (id.is_null()) {
      throw UsageError(
          {request.source}, fmt::format("the item {} has no field '{}'", item.id, *request.id));
    }
    ItemContent content(item.details["item"].record(), by_pixels);
    content.id = by_field || content.id ? std::optional(id_in(id)) : std::nullopt;
    add_item(ratings, id_in(id), std::move(content));
    if (const auto given = port ? port->values_in(item) : metric_ratings(item, ratings)) {
      add_cell(ratings, id_in(id), *given);
      label_ratings(ratings, id_in(id), item.details["item"].record(), request.by);
    } else {
      ratings.failed.insert(id_in(id));
      ratings.unrated.erase(id_in(id));
    }
    return true;
  };
  port ? database.for_each_whole_item(stage, add) : database.for_each_item(stage, add);
  return ratings;
}

Strings rating_columns(const RatingsRequest& request, const Strings& columns) {
  const std::string asked = request.score.value_or("");
  if (asked.empty() || std::ranges::find(columns, asked) != columns.end()) {
    return {asked_or_only(request, request.score, "--score", "column of ratings", columns)};
  }
  Strings chosen;
  for (const auto part : std::views::split(asked, ',')) {
    const std::string name(part.begin(), part.end());
    chosen.push_back(asked_or_only(request, name, "--score", "column of ratings", columns));
  }
  return chosen;
}

Ratings read_rated_table(const RatingsRequest& request, const Catalog& catalog) {
  Setting options = table_in_file(request.source);
  for (const std::string& option : request.options) {
    assign(options, option);
  }
  Dataset table(options, catalog);
  table.open(std::nullopt, 1);
  Strings columns = names_of(table.fields().known);
  const bool has_id = std::ranges::any_of(
      columns, [](const std::string& name) { return boost::iequals(name, "id"); });
  const std::string id = asked_or_only(
      request, request.id || !has_id ? request.id : "id", "--id", "column of ids", columns);
  std::erase(columns, id);
  // The table gives a header such as RATING in lower case too.
  for (const std::string& name : Strings(columns)) {
    if (const std::string lower = boost::to_lower_copy(name);
        lower != name && lower != request.score && (lower == "rating" || lower == "answer")) {
      std::erase(columns, lower);
    }
  }
  if (!request.score) {
    std::erase_if(columns, [&](auto& name) { return std::ranges::count(request.by, name) > 0; });
  }
  columns = rating_columns(request, columns);

  Ratings ratings{request.source, fmt::to_string(fmt::join(columns, ","))};
  table.for_each([&](const Item& row) {
    const std::string name = row.fields[id].is_null() ? "" : id_in(row.fields[id]);
    for (const std::string& column : columns) {
      if (row.failure || (name.empty() && !is_blank(row.fields[column]))) {
        const std::string fault =
            row.failure ? row.failure->message : fmt::format("it has a rating, but no '{}'", id);
        throw UsageError({request.source}, fmt::format("row {}: {}", row.position + 1, fault));
      }
      add_cell(ratings, name, row.fields[column]);
    }
    if (!name.empty()) {
      // Its other columns may be each rater's own, and it has only the names of pictures.
      ItemContent content = ItemContent(row.fields).only(question_fields());
      content.hashes.erase("images");
      content.id = name;
      add_item(ratings, name, std::move(content));
      label_ratings(ratings, name, row.fields, request.by);
    }
  });
  return ratings;
}

std::optional<double> as_number(const Value& rating) {
  if (rating.kind() == RD_TEXT) {
    return parse_number(rating.text());
  }
  const bool is_finite = rating.is_number() && std::isfinite(rating.number());
  return is_finite ? std::optional(rating.number()) : std::nullopt;
}

/// Names the first rating that `fits`, for a message.
std::optional<std::string> first_rating(const Ratings& ratings, bool (*fits)(const Value&)) {
  for (const auto& [id, values] : ratings.items) {
    if (const auto found = std::ranges::find_if(values, fits); found != values.end()) {
      return fmt::format("the item {} has the rating {}", id, to_json(*found));
    }
  }
  return std::nullopt;
}

/// Makes them all reals, unless they are all labels. A word among numbers is more likely a slip,
/// and so is a verdict among numbers other than 0 and 1.
void settle_kind(Ratings& ratings) {
  const auto label =
      first_rating(ratings, [](const Value& one) { return !as_verdict(one) && !as_number(one); });
  const auto verdict =
      first_rating(ratings, [](const Value& one) { return as_verdict(one).has_value(); });
  const auto number = first_rating(
      ratings, [](const Value& one) { return as_number(one) || one.kind() != RD_TEXT; });
  const auto score = first_rating(ratings, [](const Value& one) {
    const double value = as_number(one).value_or(0);
    return value != 0 && value != 1;
  });
  // A run's metric may have a verdict for one item and a share for another.
  if ((label && number) || (verdict && score && !ratings.is_run)) {
    throw UsageError(
        {ratings.source},
        fmt::format(
            "{} in '{}', where a number such as 3.5 is expected; a missing one is left empty",
            label ? *label : *verdict,
            ratings.score));
  }
  ratings.are_labels = label.has_value();
  ratings.are_verdicts = verdict && !label && !score;
  if (ratings.are_labels) {
    return;
  }
  for (Value& rating : ratings.items | std::views::values | std::views::join) {
    rating = as_verdict(rating) ? static_cast<double>(*as_verdict(rating)) : *as_number(rating);
  }
}

}  // namespace

bool RatingsRequest::is_run() const {
  return std::filesystem::is_directory(split_run_operand(source).folder);
}

std::optional<double> parse_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole = error == std::errc() && end == text.data() + text.size();
  return is_whole && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

Ratings read_ratings(const RatingsRequest& request, const Catalog& catalog) {
  Ratings ratings = request.is_run() ? read_rated_run(request) : read_rated_table(request, catalog);
  std::erase_if(ratings.unrated, [&](const auto& id) { return ratings.items.contains(id); });
  if (ratings.items.empty()) {
    throw UsageError({request.source}, fmt::format("no item has a rating in '{}'", ratings.score));
  }
  std::erase_if(ratings.labels, [](const auto& field) {
    return std::ranges::all_of(
        field.second | std::views::values | std::views::join, &Value::is_null);
  });
  if (const auto whole = first_rating(ratings, [](auto& one) { return one.kind() == RD_RECORD; })) {
    throw UsageError(
        {request.source},
        fmt::format("{:.200} in '{}'; name one of its fields", *whole, ratings.score));
  }
  settle_kind(ratings);
  return ratings;
}

}  // namespace redraft
