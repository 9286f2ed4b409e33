// comparison.html.
#include <fmt/format.h>

#include <ranges>

#include "base/fields.hpp"
#include "report/comparison.hpp"
#include "report/html.hpp"
#include "report/run_operand.hpp"
#include "report/run_report.hpp"
#include "store/run_folder.hpp"

namespace redraft {

namespace {

/// For one stage. Half is the baseline's, which has the partners of all the others.
constexpr size_t most_flipped_bytes = size_t{32} << 20;

/// Those of that run's items that are listed as flips, each list's first ones first.
std::vector<int64_t> flipped_positions(const List& entries, size_t run) {
  std::multimap<size_t, int64_t> by_rank;
  const auto add = [&](const List& items) {
    for (size_t rank = 0; rank < items.size(); ++rank) {
      by_rank.emplace(rank, items[rank].list()[run == 0 ? 0 : 1].integer());
    }
  };
  for (const Value& entry : run == 0 ? entries : List{entries[run]}) {
    for (const Value& metric : fields_of(entry["flips"]) | std::views::values) {
      add(metric["rose"]["items"].list());
      add(metric["fell"]["items"].list());
    }
  }
  std::set<int64_t> seen;
  std::vector<int64_t> positions;
  for (const int64_t position : by_rank | std::views::values) {
    if (seen.insert(position).second) {
      positions.push_back(position);
    }
  }
  return positions;
}

void add_flipped_items(
    std::ostream& page,
    const Database& database,
    const List& entries,
    size_t run,
    const std::string& id) {
  const std::vector<int64_t> positions = flipped_positions(entries, run);
  if (positions.empty()) {
    return;
  }
  const std::string& stage = entries[run]["stage"].text();
  const size_t most_bytes = most_flipped_bytes / 2 / (run == 0 ? 1 : entries.size() - 1);
  add_passages(page, database, stage, id, most_flipped_bytes);
  DataBlock block(page, "items-" + id);
  for (size_t i = 0; i < positions.size() && block.bytes() < most_bytes; ++i) {
    block.add_json(database.item_as_json(stage, positions[i], Database::Transcripts::as_deltas));
  }
}

Record sources_of(const std::filesystem::path& folder, const std::filesystem::path& page) {
  const Database database = RunFolder::read(folder);
  return {
      {"folder", relative(folder, absolute(page).parent_path()).string()},
      {"outline", database.fact("outline")},
      {"curves", curves_of(database)}};
}

}  // namespace

void write_comparison(
    const std::filesystem::path& file,
    const std::vector<std::string>& operands,
    const Record& comparison) {
  List sources;
  for (const std::string& operand : operands) {
    sources.emplace_back(sources_of(split_run_operand(operand).folder, file));
  }
  const auto stages = comparison["stages"].record() | std::views::keys;
  const Record figures{
      {"page", "comparison"},
      {"comparison", comparison},
      {"sources", sources},
      {"stage_order", List(stages.begin(), stages.end())}};
  write_html(file, figures, [&](std::ostream& page) {
    for (size_t run = 0; run < operands.size(); ++run) {
      const Database database = RunFolder::read(split_run_operand(operands[run]).folder);
      size_t stage = 0;
      for (const Value& entries : comparison["stages"].record() | std::views::values) {
        add_flipped_items(page, database, entries.list(), run, fmt::format("{}-{}", run, stage++));
      }
    }
  });
}

}  // namespace redraft
