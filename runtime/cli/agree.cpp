#include <fmt/format.h>

#include "base/json.hpp"
#include "cli/arguments.hpp"
#include "report/agreement.hpp"

namespace redraft::cli {

namespace {

/// A flag that is given once is for both sides.
std::optional<std::string> for_side(const Arguments& arguments, const char* flag, size_t side) {
  const Words given = arguments.all(flag);
  if (given.size() > arguments.operands().size()) {
    throw UsageError({"redraft agree"}, fmt::format("--{} can be given once for each side", flag));
  }
  return given.empty() ? std::nullopt : std::optional(given[std::min(side, given.size() - 1)]);
}

std::vector<RatingsRequest> parse_sides(const Arguments& arguments) {
  std::vector<RatingsRequest> sides;
  for (const std::string& source : arguments.operands()) {
    sides.push_back(
        {.source = source,
         .score = for_side(arguments, "score", sides.size()),
         .id = for_side(arguments, "id", sides.size()),
         .by = arguments.all("by"),
         .options = arguments.all("set")});
  }
  if (sides.front().is_run() != sides.back().is_run() && arguments.all("id").size() == 1) {
    // It names the table's column, and the run has ids of its own.
    std::ranges::find_if(sides, &RatingsRequest::is_run)->id.reset();
  }
  return sides;
}

std::vector<double> parse_thresholds(const Arguments& arguments) {
  std::vector<double> thresholds;
  while (thresholds.size() < arguments.all("threshold").size()) {
    const std::string given = for_side(arguments, "threshold", thresholds.size()).value();
    const std::optional<double> threshold = parse_number(given);
    if (!threshold) {
      throw UsageError({"--threshold " + given}, "expected a number");
    }
    thresholds.push_back(*threshold);
  }
  return thresholds;
}

}  // namespace

ExitStatus agree(const Arguments& arguments) {
  const Catalog catalog = arguments.catalog();
  const std::vector<double> thresholds = parse_thresholds(arguments);
  const auto read_sides = [&](const std::set<std::string>& by_pixels) {
    std::vector<Ratings> read;
    for (RatingsRequest& request : parse_sides(arguments)) {
      request.by_pixels = by_pixels;
      read.push_back(read_ratings(request, catalog));
    }
    return read;
  };
  std::vector<Ratings> sides = read_sides({});
  if (const auto doubtful = unshared_pictures(sides.front().contents, sides.back().contents);
      !doubtful.empty()) {
    sides = read_sides(doubtful);
  }
  align_scales(sides, thresholds);
  const Record agreement = measure_agreement(sides, arguments.all("by"));
  fmt::print(
      "{}", arguments.has("json") ? to_json(agreement, 2) + "\n" : agreement_table(agreement));
  const bool none_failed = sides.front().failed.empty() && sides.back().failed.empty();
  return none_failed ? done : done_with_failed_items;
}

}  // namespace redraft::cli
