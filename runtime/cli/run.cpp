#include "stages/run.hpp"

#include <fmt/format.h>

#include <charconv>

#include "cli/arguments.hpp"
#include "config/load.hpp"
#include "plugins/console.hpp"
#include "report/gallery.hpp"
#include "report/summary.hpp"
#include "report/table.hpp"
#include "values/json.hpp"

namespace redraft::cli {

namespace {

int64_t parse_limit(const std::string& text) {
  int64_t limit = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), limit).ptr;
  if (limit < 1 || end != text.data() + text.size()) {
    throw UsageError({"--limit " + text}, "expected a whole number of at least 1");
  }
  return limit;
}

RunOptions run_options(const Arguments& arguments) {
  RunOptions options{.retry_failed = arguments.has("retry-failed")};
  if (arguments.has("out")) {
    options.out = arguments.all("out").front();
  }
  if (arguments.has("limit")) {
    options.limit = parse_limit(arguments.all("limit").front());
  }
  return options;
}

Record write_summary(Run& run) {
  run.record_memory();
  Record summary = summarise(run.folder().database());
  write_whole(run.folder().path() / "summary.json", to_json(summary, 2) + "\n");
  return summary;
}

}  // namespace

ExitStatus run(const Words& words) {
  const auto arguments = Arguments::parse(
      words,
      "run",
      {"CONFIG"},
      {{"out", "DIR", "the run's folder, which is resumed if it exists (default: one under runs/)"},
       set_flag,
       plugin_path_flag,
       {"limit", "N", "use only the first N items of each data set"},
       {"retry-failed", nullptr, "on resuming, run the failed items of eval stages again"}});
  if (!arguments) {
    return done;
  }
  const Catalog catalog = arguments->catalog();
  Experiment experiment(load_config(arguments->operand(0), arguments->all(set_flag.name)), catalog);

  console::catch_interrupts();
  Run run(experiment, run_options(*arguments));
  const std::filesystem::path& folder = run.folder().path();
  Record summary;
  try {
    run.execute([&] { summary = write_summary(run); });
  } catch (const std::exception& error) {
    const std::string reason = console::cancelled() ? "interrupted" : error.what();
    throw std::runtime_error(
        fmt::format(
            "{}\nWhat was done is kept in {}, and the same command resumes from there.",
            reason,
            folder.string()));
  }
  const bool has_gallery = write_gallery(run.folder().database(), folder);

  console::info("");
  fmt::print("{}", summary_table(summary));
  fmt::print("Results: {}\n", (folder / "summary.json").string());
  if (has_gallery) {
    fmt::print("Pictures: {}\n", (folder / "gallery.png").string());
  }
  return failed_items(summary) > 0 ? done_with_failed_items : done;
}

}  // namespace redraft::cli
