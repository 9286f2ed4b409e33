#include "sweep/sweep.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "base/json.hpp"
#include "cli/run.hpp"
#include "report/gallery.hpp"
#include "report/summary.hpp"
#include "report/sweep_report.hpp"
#include "stages/run/run_path.hpp"

namespace redraft::cli {

namespace {

/// Keeps sweep.json and the page up to date, in about a fiftieth of the sweep's time at most.
class SweepPublisher {
 public:
  /// A new folder gets its sweep.json first, since that marks it as a sweep's.
  explicit SweepPublisher(const Sweep& sweep) : sweep_(sweep) {
    if (!exists(sweep.folder() / sweep_summary_name)) {
      write(/*live=*/true);
    }
  }

  /// The runs do not depend on these files, so a failure to write them ends nothing.
  void refresh() {
    constexpr double share_of_time = 1.0 / 50;
    if (clock_.seconds() < next_at_) {
      return;
    }
    const Stopwatch cost;
    try {
      write(/*live=*/true);
    } catch (const std::exception& error) {
      console::warn(fmt::format("the sweep's figures are out of date: {}", error.what()));
    }
    next_at_ = clock_.seconds() + (cost.seconds() / share_of_time);
  }

  Record write(bool live) {
    Record summary = summarise_sweep(sweep_.folder(), sweep_.state());
    write_whole(sweep_.folder() / sweep_summary_name, to_json(summary, 2) + "\n");
    write_sweep_page(sweep_.folder(), summary, live);
    return summary;
  }

 private:
  const Sweep& sweep_;
  Stopwatch clock_;
  double next_at_ = 0;
};

Sweep::Runner runner_for(const Arguments& arguments) {
  return [&](Setting config, const std::filesystem::path& folder, bool is_shared) {
    Engine engine(arguments.catalog());
    Experiment experiment(std::move(config), engine.catalog());
    Run run(engine, experiment, {folder, arguments.count("limit"), arguments.has("retry-failed")});
    const int64_t failed = failed_items(run_and_publish(run));
    write_gallery(run.folder().database(), folder);
    if (failed == 0 && !is_shared) {  // The later stages of its copies may use them.
      run.drop_own_replies();
    }
    return failed;
  };
}

std::filesystem::path sweep_folder(const Arguments& arguments) {
  const std::string config = std::filesystem::path(arguments.operand(0)).stem();
  const std::filesystem::path first =
      arguments.one("out").value_or(fmt::format("runs/{}-sweep", config));
  return arguments.has("fresh") ? fresh_path(first) : first;
}

bool has_failed_items(const Record& summary) {
  return std::ranges::any_of(summary["arms"].list(), [](const Value& arm) {
    return std::ranges::any_of(
        arm["states"].list(), [](const Value& run) { return run["failed_items"].integer() > 0; });
  });
}

}  // namespace

ExitStatus sweep(const Arguments& arguments) {
  if (const char* ranks = std::getenv("OMPI_COMM_WORLD_SIZE");
      ranks != nullptr && std::string_view(ranks) != "1") {
    throw UsageError({"redraft sweep"}, "it does not run under mpirun; use --devices or --jobs");
  }
  const Grid grid(
      arguments.operand(0), arguments.all("set"), arguments.all("vary"), arguments.all("arm"));
  console::catch_interrupts();
  const Slots slots(arguments.one("devices"), arguments.count("jobs").value_or(1));
  const std::filesystem::path folder = sweep_folder(arguments);
  Sweep runs(grid, arguments.catalog(), folder, arguments.count("limit"), slots);

  SweepPublisher publisher(runs);
  runs.execute(runner_for(arguments), [&] { publisher.refresh(); });
  const Record summary = publisher.write(/*live=*/false);

  console::info("");
  fmt::print("{}", sweep_table(summary));
  fmt::print("Results: {}\n", (folder / sweep_summary_name).string());
  fmt::print("Report: {}\n", (folder / RunFolder::report_name).string());
  if (!summary["done"].boolean()) {
    throw std::runtime_error(
        with_way_to_resume("not every run has finished", folder, arguments.has("fresh")));
  }
  return has_failed_items(summary) ? done_with_failed_items : done;
}

}  // namespace redraft::cli
