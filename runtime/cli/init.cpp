#include <fmt/format.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <redraft/cxx/suggest.hpp>
#include <set>

#include "base/paths.hpp"
#include "base/reading.hpp"
#include "base/writing.hpp"
#include "catalog/folder_contents.hpp"
#include "cli/arguments.hpp"

namespace redraft::cli {

namespace {

namespace fs = std::filesystem;

/// Each path is relative to `root`.
struct ShippedConfigs {
  Words names() const {
    Words names;
    for (const fs::path& file : files_under(root)) {
      if (file.extension() == ".toml" && file.parent_path().filename() != "common") {
        names.push_back(fs::path(file).replace_extension());
      }
    }
    return names;
  }

  std::set<fs::path> files_under(const fs::path& folder) const {
    std::set<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) {
        files.insert(entry.path().lexically_relative(root));
      }
    }
    return files;
  }

  /// With each file that it names in quotes, as an include, a table or a picture, and so on.
  void collect(const fs::path& file, std::set<fs::path>& files) const {
    if (!files.insert(file).second) {
      return;
    }
    const fs::path home = (root / file).parent_path();
    const std::string text = read_text(root / file);
    Words pieces;
    for (const std::string& piece : boost::split(pieces, text, boost::is_any_of("\"\n"))) {
      const fs::path path = (home / piece).lexically_normal();
      std::error_code absent;
      if (!path.native().starts_with(root.native()) || !exists(path, absent)) {
        continue;
      }
      if (is_regular_file(path)) {
        collect(path.lexically_relative(root), files);
      } else if (!holds_a_config(path) && !equivalent(path, home)) {
        files.merge(files_under(path));
      }
    }
  }

  /// In the checkout, data/ lies beside the folder of configs. In a copy, it lies among them.
  std::string copy_of(const fs::path& file) const {
    const std::string text = read_text(root / file);
    return file.extension() == ".toml" ? boost::replace_all_copy(text, "../../data/", "../data/")
                                       : text;
  }

  fs::path root = fs::canonical(own_folder() / "../../share/redraft/configs");
};

}  // namespace

ExitStatus init(const Arguments& arguments) {
  const ShippedConfigs shipped;
  const Words names = shipped.names();
  if (arguments.operands().empty()) {
    std::ranges::for_each(names, [](const std::string& name) { fmt::print("{}\n", name); });
    return done;
  }
  const std::string& given = arguments.operand(0);
  const std::string name = given.substr(0, given.rfind(".toml"));
  if (std::ranges::count(names, name) == 0) {
    throw UsageError(
        {"redraft init"},
        fmt::format("no shipped config is called '{}'{}", name, rd::did_you_mean(name, names)));
  }
  std::set<fs::path> files;
  shipped.collect(name + ".toml", files);
  for (const fs::path& file : files) {
    if (is_taken(file) && !(is_regular_file(file) && read_text(file) == shipped.copy_of(file))) {
      throw UsageError(
          {file}, "this differs from the shipped file; move it, or use another folder");
    }
  }
  for (const fs::path& file : files) {
    if (!is_taken(file)) {
      create_directories(absolute(file).parent_path());
      put_file(absolute(file), shipped.copy_of(file));
      fmt::print("wrote {}\n", file.string());
    }
  }
  fmt::print("Next: redraft check {0}.toml, and redraft run {0}.toml\n", name);
  return done;
}

}  // namespace redraft::cli
