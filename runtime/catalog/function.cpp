#include "catalog/function.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "base/command.hpp"
#include "base/json.hpp"
#include "base/paths.hpp"
#include "base/reading.hpp"
#include "base/writing.hpp"
#include "catalog/folder_contents.hpp"
#include "catalog/runtime_keys.hpp"
#include "config/toml.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

/// The manifest that its signature implies.
Record inspect_function(
    const Setting& use, const fs::path& file, const std::string& name, const std::string& python) {
  const TemporaryFolder scratch(fs::temp_directory_path());
  const fs::path answer = scratch / "answer.json";
  try {
    if (!run_command(
            {python, own_folder() / "python", file, name}, for_python(own_environment()), answer)) {
      use.fail(fmt::format("{} ended while it imported {}", python, file.string()));
    }
  } catch (const std::system_error& error) {
    use.fail(fmt::format("{}; set `python` or REDRAFT_PYTHON to an interpreter", error.what()));
  }
  const Value described = from_json(read_text(answer));
  if (const Value& error = described["error"]; !error.is_null()) {
    use.fail(error.text());
  }
  return described.record();
}

void refuse_runtime_keys(const Manifest& manifest, const Setting& use) {
  const ComponentSpec& component = manifest.components.front();
  const std::vector<RuntimeKey> keys = runtime_keys(manifest, component);
  for (const Option& option : component.options) {
    if (option.name == "use" || find_named(keys, option.name) != nullptr) {
      use.fail(
          fmt::format(
              "its parameter '{}' has the name of one of redraft's own keys; rename it{}",
              option.name,
              option.name == "device" ? ", or read `setup.device`" : ""));
    }
  }
}

}  // namespace

bool names_a_function(std::string_view use) {
  return use.ends_with(".py") || use.find(".py:") != std::string_view::npos;
}

const Function& read_function(const Setting& table) {
  const Setting& use = table.at("use");
  const size_t end = use.text().rfind(".py") + 3;
  const std::string name = use.text().substr(std::min(end + 1, use.text().size()));
  Setting path = use;
  path.scalar = use.text().substr(0, end);
  const fs::path file = path.path();
  if (!fs::is_regular_file(file)) {
    use.fail(
        fmt::format(
            "there is no file {}; a path is relative to the file that gives it", file.string()));
  }
  const std::string python = interpreter_for(table);

  static std::mutex mutex;
  static std::map<std::tuple<fs::path, std::string, std::string>, Function> known;
  const std::scoped_lock lock(mutex);
  if (!known.contains({file, name, python})) {
    Function function{.text = to_toml(inspect_function(use, file, name, python))};
    Manifest& manifest = function.manifest = parse_manifest(parse_toml(function.text, file));
    manifest.name = fmt::format("{}:{}", file.filename().string(), name);
    manifest.is_function = true;
    manifest.library_where = use.where;
    refuse_runtime_keys(manifest, use);
    known.emplace(std::tuple(file, name, python), std::move(function));
  }
  return known.at({file, name, python});
}

std::vector<fs::path> files_of_function(const Manifest& manifest) {
  return files_named_by(manifest.python.filename(), manifest.folder, inputs_in(manifest.folder));
}

}  // namespace redraft
