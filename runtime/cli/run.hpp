// What `run` shares with `score`, `edit` and `sweep`.
#pragma once

#include "cli/arguments.hpp"
#include "stages/run/run.hpp"

namespace redraft::cli {

/// Carries the run to its end, keeping summary.json and report.html up to date, and returns the
/// summary. If it fails, `on_failure` sees the summary so far.
Record run_and_publish(
    Run& run, const std::function<void(const Record&)>& on_failure = [](const Record&) {});

/// The message for work in `folder` that failed of `cause`, or was interrupted.
std::string with_way_to_resume(
    const std::string& cause, const std::filesystem::path& folder, bool is_fresh);

/// `run_and_publish`, where a failure prints what the run has used, and says how to resume it.
Record execute(Run& run);

/// Runs the experiment as its flags say, and prints its closing table. `prepare` may refuse it.
/// Under mpirun, the ranks after the first only answer that one.
ExitStatus run_and_report(
    const Arguments& arguments,
    const std::function<Setting(const Catalog&)>& read_config,
    const std::function<void(Experiment&)>& prepare = [](Experiment&) {});

}  // namespace redraft::cli
