#include "report/run_report.hpp"

#include <fmt/format.h>

#include <ctime>

#include "base/fields.hpp"
#include "report/html.hpp"
#include "store/run_folder.hpp"

namespace redraft {

namespace {

constexpr int64_t most_curve_points = 200;

/// For one stage. A browser is slow with much more, and the gallery says when it lacks some.
constexpr size_t most_gallery_bytes = size_t{64} << 20;

void add_items(
    std::ostream& page, const Database& database, const std::string& stage, size_t index) {
  DataBlock block(page, fmt::format("items-{}", index));
  database.for_each_item_as_json(
      stage, Database::Transcripts::as_deltas, [&](std::string_view json) {
        block.add_json(json);
        return block.bytes() < most_gallery_bytes;
      });
}

void add_groups(
    std::ostream& page, const Database& database, const std::string& stage, size_t index) {
  DataBlock block(page, fmt::format("groups-{}", index));
  for (const std::string& group : database.groups_as_json(stage)) {
    block.add_json(group);
  }
}

/// A sweep's run is in ARM/seed-N.
std::string title_of(const std::filesystem::path& run) {
  const bool is_a_seed = run.filename().string().starts_with("seed-");
  return is_a_seed ? run.parent_path().filename() / run.filename() : run.filename();
}

Record curves_of_stage(const Database& database, const StageRow& stage) {
  struct Curve {
    std::string name;
    List points;
  };
  std::vector<Curve> curves;
  const int64_t width = (stage.step - 1) / most_curve_points + 1;
  for (const CurvePoint& point : database.curves(stage.name, width)) {
    find_or_add(curves, point.name)
        .points.emplace_back(List{point.last_step + 1, point.mean, point.lowest, point.highest});
  }
  Record record;
  for (Curve& curve : curves) {
    record.set(curve.name, std::move(curve.points));
  }
  return record;
}

}  // namespace

Record curves_of(const Database& database) {
  Record stages;
  for (const StageRow& stage : database.stages()) {
    stages.set(stage.name, curves_of_stage(database, stage));
  }
  return stages;
}

void add_passages(
    std::ostream& page,
    const Database& database,
    const std::string& stage,
    const std::string& id,
    size_t most_bytes) {
  DataBlock block(page, "passages-" + id);
  database.for_each_passage(stage, [&](int64_t number, std::string text) {
    block.add(List{number, std::move(text)});
    return block.bytes() < most_bytes;
  });
}

void write_report(
    const std::filesystem::path& run, const Database& database, const Record& summary, bool live) {
  const std::vector<StageRow> stages = database.stages();
  const Record figures{
      {"page", "run"},
      {"name", title_of(std::filesystem::canonical(run))},
      {"written", std::time(nullptr)},
      {"live", live},
      {"summary", summary},
      {"curves", curves_of(database)},
      {"outline", database.fact("outline")},
      {"nodes", database.fact("nodes")},
      {"memory_timeline", database.fact("memory_timeline")}};
  write_html(run / RunFolder::report_name, figures, [&](std::ostream& page) {
    for (size_t index = 0; index < stages.size(); ++index) {
      add_items(page, database, stages[index].name, index);
      add_groups(page, database, stages[index].name, index);
      add_passages(page, database, stages[index].name, std::to_string(index), most_gallery_bytes);
    }
  });
}

}  // namespace redraft
