#include <fmt/format.h>

#include <boost/scope/scope_fail.hpp>

#include "base/console.hpp"
#include "base/digest.hpp"
#include "base/json.hpp"
#include "cli/arguments.hpp"
#include "cli/run.hpp"
#include "memory/host_image.hpp"
#include "report/rounds.hpp"
#include "report/summary.hpp"
#include "report/table.hpp"
#include "stages/run/edit_loop.hpp"
#include "stages/run/run_path.hpp"

namespace redraft::cli {

namespace {

namespace fs = std::filesystem;

std::string digest_of_picture(const std::string& file) {
  if (!fs::is_regular_file(file)) {
    throw UsageError({"--image " + file}, "there is no such file that can be read");
  }
  try {
    return digest_of_pixels(read_image(file));
  } catch (const rd::Error& error) {
    throw UsageError(fmt::format("--image {}", error.what()));
  }
}

/// The pictures' digests are in it so that a changed picture is another request.
std::string request_json(const std::string& prompt, const Words& pictures) {
  if (prompt.find_first_not_of(" \t\r\n") == std::string::npos) {
    throw UsageError({"redraft edit"}, "the prompt is empty");
  }
  List images;
  List digests;
  for (const std::string& picture : pictures) {
    digests.emplace_back(digest_of_picture(picture));
    images.emplace_back(fs::canonical(picture).string());
  }
  const Record request{{"prompt", prompt}, {"images", images}, {"image_digests", digests}};
  return to_json(List{request}, 2) + "\n";
}

/// Returns whether the file is new.
bool keep_request(const fs::path& file, const std::string& request) {
  if (fs::exists(file)) {
    if (digest_file(file) != digest(request)) {
      throw UsageError({file}, "this folder holds another request; use another --out");
    }
    return false;
  }
  RunFolder::make(file.parent_path());
  write_whole(file, request);
  return true;
}

}  // namespace

ExitStatus edit(const Arguments& arguments) {
  Engine engine(arguments.catalog());
  const Catalog& catalog = engine.catalog();
  EditLoop loop{arguments.one("editor"), arguments.one("verifier")};
  loop.rounds = arguments.count("rounds").value_or(loop.rounds);
  Setting config = loop.around(arguments.config(), catalog);

  const std::string request = request_json(arguments.operand(1), arguments.all("image"));
  const std::string hash =
      digest(request + to_json(EditLoop::identity(config, catalog))).substr(0, 8);
  const bool fresh = arguments.has("fresh");
  const fs::path named = arguments.one("out").value_or("runs/edit-" + hash);
  const fs::path folder = fresh ? fresh_path(named) : named;
  const fs::path request_file = folder / "request.json";
  RoundsReport::check_folder(folder);
  const bool is_new_folder = !fs::exists(folder);
  boost::scope::scope_fail leave_nothing(
      [&] {
        try {
          OwnFiles(folder).remove(request_file.filename());
          if (is_new_folder && fs::is_empty(folder)) {
            fs::remove(folder);
          }
        } catch (const std::exception& error) {
          console::warn(error.what());
        }
      },
      /*active=*/false);
  leave_nothing.set_active(keep_request(request_file, request));
  EditLoop::read_request_from(request_file, config);
  Experiment experiment(std::move(config), catalog);

  console::catch_interrupts();
  RoundsReport report;
  const CallWatcher tell = [&](const CallRow& call) { report.tell(folder, call); };
  Run run(engine, experiment, {folder, std::nullopt, arguments.has("retry-failed"), tell});
  leave_nothing.set_active(false);
  const Record summary = execute(run);
  report.conclude(folder, run.folder().database());
  if (const std::string usage = usage_table(summary); !usage.empty()) {
    fmt::print("\n{}", usage);
  }
  return failed_items(summary) > 0 ? done_with_failed_items : done;
}

}  // namespace redraft::cli
