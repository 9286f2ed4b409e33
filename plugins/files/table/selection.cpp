#include "table/selection.hpp"

#include <fmt/format.h>

#include <cmath>
#include <redraft/cxx/random.hpp>
#include <redraft/cxx/suggest.hpp>
#include <redraft/cxx/text.hpp>
#include <redraft/sdk/host.hpp>

#include "text.hpp"

namespace files {
namespace {

/// By its value or by its spelling, so that both 1.1 and "1.10" find the cell 1.10.
bool matches(const Row& row, const std::string& column, const rd::Value& wanted) {
  const std::optional<std::string> label = label_of(wanted);
  return label && (label == label_of(row.fields[column]) || row.written[column] == *label);
}

/// Whether the cell is there in the first pass, which passes over embedded files.
bool is_spelled_out(const rd::Value& cell) {
  return cell.kind() == RD_LIST ? std::ranges::all_of(cell.list(), is_spelled_out)
                                : label_of(cell).has_value();
}

/// The hash below which the groups are held out. Of the boundaries between groups, it is the one
/// that comes nearest to the share and leaves a group on each side.
uint64_t boundary_of(std::vector<uint64_t> groups, double share) {
  std::ranges::sort(groups);
  if (groups.front() == groups.back()) {
    throw rd::bad_option("holdout", "all of the rows are one group, so none can be held out");
  }
  const double wanted = share * static_cast<double>(groups.size());
  const auto miss = [&](size_t count) { return std::abs(static_cast<double>(count) - wanted); };
  size_t best = 0;
  for (size_t count = 1; count < groups.size(); ++count) {
    if (groups[count] != groups[count - 1] && (best == 0 || miss(count) < miss(best))) {
      best = count;
    }
  }
  return groups[best];
}

}  // namespace

Selection::Selection(const rd::Record& options, const Shards& shards)
    : split_(shards.split_is_pending() ? text_of(options["split"]) : ""),
      split_fits_names_(shards.split_fits_names()),
      is_one_path_(
          options["path"].text().starts_with('/') &&
          !std::filesystem::is_directory(options["path"].text())),
      conditions_(record_of(options["where"])),
      unmet_(conditions_),
      holdout_(options["holdout"]),
      sample_(options["sample"]),
      shuffles_(options["shuffle"].boolean()),
      seed_(options["seed"].integer()) {}

bool Selection::consider(const Row& row, const std::optional<std::string>& id) {
  if (!split_.empty()) {
    const std::optional<std::string> split = row.text("split");
    has_rows_without_split_ = has_rows_without_split_ || !split;
    if (split) {
      constexpr size_t most_named = 100;
      const bool is_wanted = rd::lower_case(*split) == rd::lower_case(split_);
      if (is_wanted || splits_.size() < most_named) {
        splits_.insert(is_wanted ? split_ : rd::lower_case(*split));
      }
      if (!is_wanted) {
        return false;
      }
    }
  }
  const bool draws = shuffles_ || !sample_.is_null() || !holdout_.is_null();
  latest_.has_id = id.has_value();
  latest_.identity = id ? rd::derive(0, *id) : draws ? hash_combine(0, row.fields) : 0;
  if (!holdout_.is_null()) {
    groups_.push_back(rd::derive(holdout_["seed"].integer(), group_of(row)));
  }

  bool is_wanted = true;
  for (const auto& [column, values] : conditions_) {
    const auto is_met = [&](const rd::Value& value) { return matches(row, column, value); };
    is_wanted = is_wanted && std::ranges::any_of(values.list(), is_met);
    if (std::ranges::any_of(unmet_[column].list(), is_met)) {
      rd::List left = unmet_[column].list();
      std::erase_if(left, is_met);
      unmet_.set(column, std::move(left));
    }
  }
  return is_wanted;
}

uint64_t Selection::group_of(const Row& row) const {
  uint64_t group = holdout_["by"].is_null() ? latest_.identity : 0;
  for (const std::string& column : texts_of(holdout_["by"])) {
    const rd::Value* cell = follow(row.fields, column);
    if (cell == nullptr || !is_spelled_out(*cell)) {
      throw rd::Error(
          RD_BAD_INPUT,
          fmt::format(
              "'holdout.by' needs a text or a number in the column '{}' of every row; an embedded "
              "picture is none, so name a column of its id or path",
              column),
          "holdout.by");
    }
    group = hash_combine(group, *cell);
  }
  return group;
}

void Selection::keep(const Place& place) {
  latest_.place = place;
  latest_.index = static_cast<uint32_t>(kept_.size());
  kept_.push_back(latest_);
  if (!holdout_.is_null()) {
    kept_groups_.push_back(groups_.back());
  }
}

void Selection::check_split() const {
  if (splits_.empty()) {
    const std::string cause =
        "neither the files' names nor a column 'split' give the split '" + split_ + "'";
    if (!split_fits_names_ && !is_one_path_) {
      throw rd::bad_option("split", cause + "; leave the key out to read every row");
    }
    if (!split_fits_names_) {  // One who overrides a config's `path` cannot unset its other keys.
      rd::warn("'split' has no effect, since " + cause);
    }
  } else if (!splits_.contains(split_)) {
    throw rd::bad_option(
        "split",
        fmt::format(
            "no row has '{}' in the column 'split'{}",
            split_,
            rd::did_you_mean(split_, {splits_.begin(), splits_.end()})));
  } else if (has_rows_without_split_) {
    throw rd::bad_option(
        "split",
        fmt::format(
            R"(some rows have nothing in the column 'split'; fill it in, or leave them out with )"
            R"(where = {{ split = "{}" }} in place of this key)",
            split_));
  }
}

void Selection::check(const Columns& columns) const {
  if (!split_.empty()) {
    check_split();
  }
  for (const auto& [column, values] : conditions_) {
    columns.require(column, "where");
  }
  if (kept_.empty() && !conditions_.empty()) {
    throw rd::bad_option("where", "no row has the values that 'where' asks for");
  }
  for (const auto& [column, values] : unmet_) {
    for (const rd::Value& value : values.list()) {
      rd::warn(
          fmt::format(
              "'where' asks for '{}' in the column '{}', which no row has; check its spelling and "
              "case",
              label_of(value).value_or(rd::kind_name(value.kind())),
              column));
    }
  }
}

/// The boundary is drawn over rows that `where` drops too, so that two data sets with different
/// conditions still share no group.
void Selection::hold_out() {
  const uint64_t boundary = boundary_of(std::move(groups_), holdout_["share"].number());
  const bool wants_held = holdout_["part"] == "test";
  std::deque<Entry> part;
  for (size_t i = 0; i < kept_.size(); ++i) {
    if ((kept_groups_[i] < boundary) == wants_held) {
      part.push_back(kept_[i]);
    }
  }
  kept_ = std::move(part);
}

std::deque<Selection::Entry> Selection::draw() && {
  if (!holdout_.is_null() && !kept_.empty()) {
    hold_out();
  }
  if (!shuffles_ && sample_.is_null()) {
    return std::move(kept_);
  }
  // Rows that are alike, as when they differ only in embedded pictures, are drawn one by one.
  std::ranges::stable_sort(kept_, {}, &Entry::identity);
  std::vector<std::pair<uint64_t, Entry>> ranked;
  uint64_t repeat = 0;
  for (const Entry& entry : kept_) {
    repeat = !ranked.empty() && ranked.back().second.identity == entry.identity ? repeat + 1 : 0;
    ranked.emplace_back(
        rd::derive(rd::derive(rd::derive(seed_, "sample"), entry.identity), repeat), entry);
  }
  std::ranges::sort(ranked, {}, [](const auto& one) { return one.first; });
  if (!sample_.is_null() && sample_.integer() > std::ssize(ranked)) {
    rd::warn(fmt::format("'sample' is more than the {} rows, so all are used", ranked.size()));
  }
  kept_.resize(
      sample_.is_null() ? ranked.size() : std::min<size_t>(sample_.integer(), ranked.size()));
  for (size_t i = 0; i < kept_.size(); ++i) {
    kept_[i] = ranked[i].second;
  }
  if (!shuffles_) {
    std::ranges::sort(
        kept_, {}, [](const Entry& one) { return std::pair(one.place.file, one.place.number); });
  }
  return std::move(kept_);
}

}  // namespace files
