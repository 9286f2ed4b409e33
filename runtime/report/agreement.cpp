#include "report/agreement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>
#include <ranges>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "base/json.hpp"
#include "report/classification.hpp"
#include "report/statistics.hpp"
#include "report/table.hpp"

namespace redraft {

namespace {

constexpr int agreement_format = 1;

using Partners = std::map<std::string, std::string>;

/// Gives each label a number, the same on both sides.
class Codes {
 public:
  /// Sorted, so that no sum depends on the order of the rows.
  std::vector<double> of(const List& ratings) {
    std::vector<double> numbers;
    for (const Value& rating : ratings) {
      const auto next = static_cast<double>(codes_.size());
      numbers.push_back(
          rating.is_number() ? rating.number()
                             : codes_.try_emplace(rating.text(), next).first->second);
    }
    std::ranges::sort(numbers);
    return numbers;
  }

 private:
  std::map<std::string, double> codes_;
};

double mean_rating(const std::vector<double>& sorted) {
  const double sum = std::accumulate(sorted.begin(), sorted.end(), 0.0);
  return std::clamp(sum / static_cast<double>(sorted.size()), sorted.front(), sorted.back());
}

/// Nothing when two are equally common.
std::optional<double> commonest_rating(const std::vector<double>& sorted) {
  std::optional<double> commonest;
  size_t most = 0;
  for (const double value : sorted) {
    const size_t count = std::ranges::equal_range(sorted, value).size();
    if (count > most) {
      commonest = value;
      most = count;
    } else if (count == most && commonest != value) {
      commonest.reset();
    }
  }
  return commonest;
}

Record figure_record(const Statistic& statistic) {
  const std::optional<Interval>& interval = statistic.interval;
  return {
      {"value", statistic.value ? Value(*statistic.value) : Value()},
      {"n", statistic.n},
      {"interval", interval ? interval->to_value() : Value()}};
}

Record figure_record(const Pool& pool, std::optional<Interval> interval) {
  const auto mean = pool.items() > 0 ? std::optional(pool.mean()) : std::nullopt;
  return figure_record(Statistic{mean, pool.items(), interval});
}

void add_reliability(
    Record& figures, const Units& units, const std::vector<Reliability>& measures) {
  constexpr std::array names{
      "accuracy", "alpha_nominal", "alpha_ordinal", "alpha_interval", "spread"};
  const std::vector<Statistic> statistics = reliability(units, measures);
  for (size_t i = 0; i < measures.size(); ++i) {
    figures.set(names.at(static_cast<size_t>(measures[i])), figure_record(statistics[i]));
  }
}

/// Null when no item has two ratings.
Value agreement_within(const Ratings& side, const RatedItems& items) {
  Codes codes;
  Units units;
  for (const auto& [id, ratings] : items) {
    if (ratings.size() > 1) {
      units.push_back(codes.of(ratings));
    }
  }
  if (units.empty()) {
    return {};
  }
  using enum Reliability;
  std::vector measures{accuracy, alpha_nominal};
  if (!side.are_labels) {
    measures.insert(measures.end(), {alpha_ordinal, alpha_interval, spread});
  }
  Record figures;
  add_reliability(figures, units, measures);
  return figures;
}

/// How well each item's mean score ranks its commonest verdict. A tie of verdicts is left out.
class Ranking {
 public:
  void add(const std::vector<double>& scores, const std::vector<double>& verdicts) {
    if (const std::optional<double> truth = commonest_rating(verdicts)) {
      items_.push_back({{Prediction(mean_rating(scores), *truth == 1)}});
    }
  }

  Record auroc() const {
    const Value figure = classification_figures({items_, {}, {}}, items_, 0)["auroc"];
    return {{"value", figure["mean"]}, {"n", figure["n"]}, {"interval", figure["interval"]}};
  }

 private:
  std::vector<PredictedItem> items_;
};

/// Two sides, or the same one twice.
struct Sides {
  const Ratings& first;
  const Ratings& second;
  const Partners& partners;
  bool on_one_scale = can_be_equal(first, second);
};

/// `of_first` and `of_second` are all of those sides' items, or some.
Record agreement_between(
    const Sides& sides, const RatedItems& of_first, const RatedItems& of_second) {
  const Ratings& first = sides.first;
  Codes codes;
  Ranking ranking;
  std::vector<double> x;
  std::vector<double> y;
  Units means;
  Units votes;
  Pool errors;
  Pool hits;
  for (const auto& [id, ratings] : of_first) {
    const auto partner = sides.partners.find(id);
    if (partner == sides.partners.end() || !of_second.contains(partner->second)) {
      continue;
    }
    const std::vector<double> ours = codes.of(ratings);
    const std::vector<double> theirs = codes.of(of_second.at(partner->second));
    x.push_back(mean_rating(ours));
    y.push_back(mean_rating(theirs));
    if (!sides.on_one_scale) {
      first.are_verdicts ? ranking.add(theirs, ours) : ranking.add(ours, theirs);
      continue;
    }
    means.push_back({x.back(), y.back()});
    errors.add(std::abs(x.back() - y.back()));
    const std::optional<double> our_vote = commonest_rating(ours);
    const std::optional<double> their_vote = commonest_rating(theirs);
    if (our_vote && their_vote) {
      votes.push_back({*our_vote, *their_vote});
      hits.add(our_vote == their_vote ? 1 : 0);
    }
  }

  Record figures;
  if (!first.are_labels) {
    figures.set("pearson", figure_record(pearson(x, y)));
    figures.set("spearman", figure_record(spearman(x, y)));
    std::optional<Interval> interval = errors.interval();
    if (interval) {
      interval->low = std::max(interval->low, 0.0);
    }
    figures.set("mae", figure_record(errors, interval));
  }
  figures.set("accuracy", figure_record(hits, hits.interval(Interval{0, 1})));
  add_reliability(figures, votes, {Reliability::alpha_nominal});
  if (!first.are_labels) {
    add_reliability(figures, means, {Reliability::alpha_ordinal, Reliability::alpha_interval});
  }
  if (!sides.on_one_scale) {
    figures.set("auroc", ranking.auroc());
  }
  return figures;
}

/// For each value of `field`, the items of both sides. The first side that has the field is divided
/// rating by rating, so it may be the rater's name, and each item's partner goes with it whole.
std::map<std::string, std::array<RatedItems, 2>> divide(
    const Sides& sides, const std::string& field) {
  const std::array both{&sides.first, &sides.second};
  const size_t own = sides.first.labels.contains(field) ? 0 : 1;
  if (!both.at(own)->labels.contains(field)) {
    throw UsageError({"--by " + field}, "no rated item has such a field or column");
  }
  Partners partners;
  for (const auto& [first, second] : sides.partners) {
    partners.emplace(own == 0 ? first : second, own == 0 ? second : first);
  }
  const RatedItems& others = both.at(1 - own)->items;
  std::map<std::string, std::array<RatedItems, 2>> groups;
  for (const auto& [id, labels] : both.at(own)->labels.at(field)) {
    const auto partner = partners.contains(id) ? others.find(partners.at(id)) : others.end();
    for (size_t i = 0; i < labels.size(); ++i) {
      auto& group = groups[to_key(labels[i])];
      group.at(own)[id].push_back(both.at(own)->items.at(id)[i]);
      if (partner != others.end()) {
        group.at(1 - own).insert(*partner);
      }
    }
  }
  return groups;
}

Record agreement_by(const Sides& sides, const std::string& field) {
  const bool are_two = &sides.first != &sides.second;
  Record groups;
  for (const auto& [label, items] : divide(sides, field)) {
    List within;
    within.push_back(agreement_within(sides.first, items.front()));
    Value between;
    if (are_two) {
      within.push_back(agreement_within(sides.second, items.back()));
      between = agreement_between(sides, items.front(), items.back());
    }
    groups.set(label, Record{{"between", between}, {"within", within}});
  }
  return groups;
}

/// For the ids of `first` that have one, the id of the same item in `second`.
Partners pair_sides(const Ratings& first, const Ratings& second) {
  const auto contents_of = [&](const Ratings& side) {
    std::vector<ItemContent> contents = side.contents;
    // A table can name a run's items that have no id only by their indexes.
    for (size_t i = 0; i < contents.size() && first.is_run != second.is_run; ++i) {
      contents[i].id = side.ids[i];
    }
    return contents;
  };
  const Pairing pairing = pair_items(contents_of(first), contents_of(second));
  require_unambiguous(pairing.ambiguous, first.source, second.source);
  if (!pairing.differing.empty()) {
    console::warn(
        console::printable(
            fmt::format(
                "paired items differ in {}; is the data the same?", pairing.differing_text())));
  }
  Partners partners;
  for (size_t i = 0; i < first.ids.size(); ++i) {
    if (const std::optional<size_t> partner = pairing.partners[i]) {
      partners.emplace(first.ids[i], second.ids[*partner]);
    }
  }
  return partners;
}

void require_comparable(const Ratings& first, const Ratings& second, const Partners& partners) {
  const auto& [first_id, ours] = *first.items.begin();
  const auto& [second_id, theirs] = *second.items.begin();
  const auto is_rated = [&](const auto& pair) {
    return first.items.contains(pair.first) && second.items.contains(pair.second);
  };
  if (std::ranges::none_of(partners, is_rated)) {
    if (first.is_run && second.is_run && !(first.contents[0].id && second.contents[0].id)) {
      throw UsageError(
          {"redraft agree"},
          "no item is rated on both sides: they have no ids to join by, and their fields differ; "
          "name a field that both have with --id");
    }
    throw UsageError(
        {"redraft agree"},
        fmt::format(
            "no id is rated on both sides: {} has ids such as '{}', and {} such as '{}'; choose "
            "the ids with --id",
            first.source,
            first_id,
            second.source,
            second_id));
  }
  if (first.are_labels != second.are_labels) {
    throw UsageError(
        {first.are_labels ? first.source : second.source},
        fmt::format(
            "its ratings are labels such as '{}', but the other side's are numbers",
            (first.are_labels ? ours : theirs).front().text()));
  }
}

Record describe_side(const Ratings& side, const auto& paired_ids) {
  const std::set<std::string> paired(paired_ids.begin(), paired_ids.end());
  size_t ratings = 0;
  List unmatched;
  for (const auto& [id, values] : side.items) {
    ratings += values.size();
    if (!paired.contains(id)) {
      unmatched.emplace_back(id);
    }
  }
  return {
      {"source", side.source},
      {"score", side.score},
      {"scale", side.scale ? side.scale->to_value() : Value()},
      {"threshold", side.threshold ? Value(*side.threshold) : Value()},
      {"pooled", side.is_pooled},
      {"items", side.items.size()},
      {"ratings", ratings},
      {"failed", List(side.failed.begin(), side.failed.end())},
      {"unrated", List(side.unrated.begin(), side.unrated.end())},
      {"unmatched", unmatched},
      {"within", agreement_within(side, side.items)}};
}

void add_figure_rows(Rows& rows, const std::string& heading, const Value& figures) {
  for (const auto& [name, figure] : fields_of(figures)) {
    rows.push_back(
        {heading,
         name,
         number_cell(figure["value"]),
         interval_cell(figure["interval"]),
         std::to_string(figure["n"].integer())});
  }
}

std::string side_lines(char letter, const Value& side) {
  constexpr size_t most_named = 10;
  std::string lines = fmt::format(
      "{}: {} ({}): {} ratings of {} items\n",
      letter,
      side["source"].text(),
      console::printable(side["score"].text()),
      side["ratings"].integer(),
      side["items"].integer());
  if (const std::optional<Interval> scale = to_interval(side["scale"])) {
    lines += fmt::format(
        "   on the judge's own scale, {:g} to {:g}, and not in percent\n", scale->low, scale->high);
  }
  if (const Value& threshold = side["threshold"]; !threshold.is_null()) {
    lines += fmt::format("   a rating of {:g} or more counts as 1\n", threshold.number());
  }
  if (side["pooled"].boolean()) {
    lines += "   an item's rating is the mean of the metric's ports\n";
  }
  for (const char* group : {"failed", "unrated", "unmatched"}) {
    const List& ids = side[group].list();
    if (!ids.empty()) {
      const auto named = ids | std::views::take(most_named) | std::views::transform(&Value::text);
      lines += fmt::format(
          "   {} {}: {}{}\n",
          ids.size(),
          group,
          console::printable(fmt::to_string(fmt::join(named, ", "))),
          ids.size() > most_named ? ", ... (--json names all)" : "");
    }
  }
  return lines;
}

}  // namespace

Record measure_agreement(const std::vector<Ratings>& sides, const std::vector<std::string>& by) {
  const Ratings& first = sides.front();
  const Ratings& last = sides.back();
  const Partners partners = pair_sides(first, last);
  require_comparable(first, last, partners);
  const Sides paired{first, last, partners};
  List described{describe_side(first, partners | std::views::keys)};
  Value between;
  if (sides.size() > 1) {
    described.emplace_back(describe_side(last, partners | std::views::values));
    between = agreement_between(paired, first.items, last.items);
    warn_of_unlike_scales(first, last);
  } else if (described.front()["within"].is_null()) {
    throw UsageError(
        {first.source},
        "no item has two ratings; give a second run or table, or several columns as --score a,b");
  }
  Record groups;
  for (const std::string& field : by) {
    groups.set(field, agreement_by(paired, field));
  }
  return {{"format", agreement_format}, {"sides", described}, {"between", between}, {"by", groups}};
}

std::string agreement_table(const Record& agreement) {
  Rows rows{{"agreement", "figure", "value", "95% interval", "n"}};
  add_figure_rows(rows, "A with B", agreement["between"]);
  std::string lines;
  for (char letter = 'A'; const Value& side : agreement["sides"].list()) {
    lines += side_lines(letter, side);
    add_figure_rows(rows, fmt::format("within {}", letter++), side["within"]);
  }
  for (const auto& [field, groups] : agreement["by"].record()) {
    for (const auto& [label, group] : groups.record()) {
      const std::string name = fmt::format("{} = {}: ", field, label_cell(label));
      add_figure_rows(rows, name + "A with B", group["between"]);
      for (char letter = 'A'; const Value& within : group["within"].list()) {
        add_figure_rows(rows, fmt::format("{}within {}", name, letter++), within);
      }
    }
  }
  return lines + "\n" + align_columns(rows);
}

}  // namespace redraft
