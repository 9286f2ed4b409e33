#include "cli/execute.hpp"

#include <fmt/format.h>

#include "plugins/console.hpp"
#include "report/summary.hpp"
#include "report/table.hpp"
#include "values/json.hpp"

namespace redraft::cli {

namespace {

Record write_summary(Run& run) {
  run.record_totals();
  Record summary = summarise(run.folder().database());
  write_whole(run.folder().path() / "summary.json", to_json(summary, 2) + "\n");
  return summary;
}

/// What stopped the run, such as a full disk, may also stop this, and is the failure to report.
void report_so_far(Run& run) {
  try {
    fmt::print("{}", usage_table(write_summary(run)));
    std::fflush(stdout);
  } catch (const std::exception& error) {
    console::warn(fmt::format("summary.json is out of date: {}", error.what()));
  }
}

}  // namespace

Record execute(Run& run) {
  Record summary;
  try {
    run.execute([&] { summary = write_summary(run); });
  } catch (const std::exception& error) {
    report_so_far(run);
    throw std::runtime_error(
        fmt::format(
            "{}\nWhat was done is kept in {}, and the same command resumes from there.",
            console::cancelled() ? "interrupted" : error.what(),
            run.folder().path().string()));
  }
  return summary;
}

}  // namespace redraft::cli
