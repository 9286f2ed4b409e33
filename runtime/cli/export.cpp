#include "report/export.hpp"

#include "cli/arguments.hpp"
#include "store/run_folder.hpp"

namespace redraft::cli {

ExitStatus export_run(const Words& words) {
  const auto arguments = Arguments::parse(words, "export", {"RUN"}, {});
  if (!arguments) {
    return done;
  }
  const std::filesystem::path folder = arguments->operand(0);
  if (!std::filesystem::exists(folder / RunFolder::database_name)) {
    throw UsageError({folder}, "this is not a run's folder: it has no run.sqlite");
  }
  export_items(Database(folder / RunFolder::database_name, false), stdout);
  return done;
}

}  // namespace redraft::cli
