#include <fmt/format.h>

#include "base/console.hpp"
#include "base/json.hpp"
#include "cli/arguments.hpp"
#include "report/comparison.hpp"
#include "report/run_report.hpp"
#include "report/summary.hpp"
#include "report/table.hpp"
#include "store/run_folder.hpp"

namespace redraft::cli {

namespace {

/// The figures come first, since they need no page. A folder that is only to be read is no error.
void show(
    const Arguments& arguments,
    const Record& figures,
    const std::string& table,
    const std::filesystem::path& page,
    const std::function<void()>& write_page) {
  fmt::print("{}", arguments.has("json") ? to_json(figures, 2) + "\n" : table);
  try {
    write_page();
  } catch (const std::system_error& error) {
    const bool is_read_only = error.code() == std::errc::permission_denied ||
                              error.code() == std::errc::operation_not_permitted ||
                              error.code() == std::errc::read_only_file_system;
    if (!is_read_only || arguments.has("out")) {
      throw;
    }
    console::warn(error.what());
    return;
  }
  if (!arguments.has("json")) {
    fmt::print("Report: {}\n", page.string());
  }
}

void report_one(const Arguments& arguments) {
  if (arguments.has("out")) {
    throw UsageError(
        {"redraft report"}, "--out is for a comparison: one run's report stays with its pictures");
  }
  const std::filesystem::path run = arguments.operand(0);
  const Database database = RunFolder::read(run);
  const Record summary = summarise(database);
  show(arguments, summary, summary_table(summary), run / RunFolder::report_name, [&] {
    write_report(run, database, summary, /*live=*/false);
  });
}

void report_several(const Arguments& arguments) {
  const std::filesystem::path page = arguments.one("out").value_or("comparison.html");
  if (page.extension() != ".html" || !is_directory(absolute(page).parent_path())) {
    throw UsageError({"--out " + page.string()}, "expected NAME.html, in a folder that exists");
  }
  const Record comparison = compare_runs(arguments.operands());
  show(arguments, comparison, comparison_table(comparison), page, [&] {
    write_comparison(page, arguments.operands(), comparison);
  });
}

}  // namespace

ExitStatus report(const Arguments& arguments) {
  if (arguments.operands().size() == 1) {
    report_one(arguments);
  } else {
    report_several(arguments);
  }
  return done;
}

}  // namespace redraft::cli
