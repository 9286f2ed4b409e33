#include "cli/run.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "cli/publisher.hpp"
#include "report/gallery.hpp"
#include "report/summary.hpp"
#include "report/table.hpp"

namespace redraft::cli {

Record run_and_publish(Run& run, const std::function<void(const Record&)>& on_failure) {
  Publisher publisher(run);
  try {
    run.execute([&] { publisher.after_stage(); }, summarise_stage);
    return publisher.finish();
  } catch (const std::exception&) {
    // What stopped the run, such as a full disk, may also stop this, and is the failure to report.
    if (const std::optional<Record> so_far = publisher.finish_early()) {
      on_failure(*so_far);
    }
    throw;
  }
}

std::string with_way_to_resume(
    const std::string& cause, const std::filesystem::path& folder, bool is_fresh) {
  return fmt::format(
      "{}\nWhat was done is kept in {}{} the same command resumes from there{}.",
      console::cancelled() ? "interrupted" : cause,
      folder.string(),
      console::cancelled() ? ", and" : ". If the cause lies outside the config, mend it, and",
      is_fresh ? ", with that folder as --out and without --fresh" : "");
}

Record execute(Run& run) {
  Record summary;
  try {
    summary = run_and_publish(
        run, [](const Record& so_far) { std::fputs(usage_table(so_far).c_str(), stdout); });
  } catch (const std::exception& error) {
    throw std::runtime_error(with_way_to_resume(error.what(), run.folder().path(), run.is_fresh()));
  }
  if (failed_items(summary) == 0) {
    run.drop_own_replies();
  }
  return summary;
}

ExitStatus run(const Arguments& arguments) {
  return run_and_report(arguments, [&](const Catalog& /*catalog*/) { return arguments.config(); });
}

ExitStatus run_and_report(
    const Arguments& arguments,
    const std::function<Setting(const Catalog&)>& read_config,
    const std::function<void(Experiment&)>& prepare) {
  ranks::Job job;
  Engine engine(arguments.catalog());
  const Catalog& catalog = engine.catalog();
  if (job.rank() > 0) {
    console::catch_interrupts();
    follow(job, [&] { return read_config(catalog); }, engine);
    return done;
  }
  Experiment experiment(read_config(catalog), catalog);
  prepare(experiment);
  console::catch_interrupts();
  Run run(
      engine,
      experiment,
      {arguments.one("out"),
       arguments.count("limit"),
       arguments.has("retry-failed"),
       {},
       &job,
       arguments.has("fresh")});
  const std::filesystem::path& folder = run.folder().path();
  const Record summary = execute(run);
  const bool has_gallery = write_gallery(run.folder().database(), folder);

  console::info("");
  fmt::print("{}", summary_table(summary));
  fmt::print("Results: {}\n", (folder / "summary.json").string());
  fmt::print("Report: {}\n", (folder / RunFolder::report_name).string());
  if (has_gallery) {
    fmt::print("Pictures: {}\n", (folder / "gallery.png").string());
  }
  return failed_items(summary) > 0 ? done_with_failed_items : done;
}

}  // namespace redraft::cli
