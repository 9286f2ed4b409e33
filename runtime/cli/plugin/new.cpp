#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <redraft/cxx/suggest.hpp>

#include "base/paths.hpp"
#include "base/reading.hpp"
#include "base/writing.hpp"
#include "catalog/package_id.hpp"
#include "cli/arguments.hpp"

namespace redraft::cli {

namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_new(const std::string& reason) {
  throw UsageError({"redraft plugin new"}, reason);
}

struct Language {
  std::string name;
  std::string source;  ///< The role's file that holds the plugin's substance.
  std::string cmake;   ///< Its name in CMake, when it is compiled.
};

struct Project {
  std::string name;
  std::string role;
  Language language;

  bool is_rubric() const { return language.name == "rubric"; }
  bool is_compiled() const { return !language.cmake.empty(); }

  fs::path templates() const {
    return own_folder() / "templates" / (is_rubric() ? "rubrics" : "roles") / role;
  }
};

std::string manifest(const Project& project) {
  std::string text = fmt::format("name = \"{}\"\nversion = \"0.1.0\"\n", project.name);
  if (project.is_compiled()) {
    text += fmt::format("abi = {}\nlibrary = \"lib{}.so\"\n", RD_ABI_MAJOR, project.name);
  } else if (!project.is_rubric()) {
    text += fmt::format("python = \"{}\"\n", project.language.source);
  }
  return text + read_text(project.templates() / "manifest.toml");
}

/// Each file's content by its name.
std::map<std::string, std::string> files_of(const Project& project) {
  const fs::path shared = own_folder() / "templates";
  const std::string& source = project.language.source;
  std::map<std::string, std::string> files{
      {"plugin.toml", manifest(project)},
      {"examples.toml", read_text(project.templates() / "examples.toml")},
      {source, read_text(project.templates() / source)}};
  for (const fs::directory_entry& picture : fs::directory_iterator(shared / "pictures")) {
    const std::string name = picture.path().filename();
    if (files["examples.toml"].find(name) != std::string::npos) {
      files[name] = read_text(picture);
    }
  }
  if (project.is_compiled()) {
    std::string& build = files["CMakeLists.txt"] = read_text(shared / "CMakeLists.txt.in");
    boost::replace_all(build, "@name@", project.name);
    boost::replace_all(build, "@language@", project.language.cmake);
    boost::replace_all(build, "@source@", source);
    boost::replace_all(build, "@prefix@", own_folder().parent_path().parent_path().string());
  }
  return files;
}

std::string chosen(const Arguments& arguments, const std::string& flag, const Words& choices) {
  if (!arguments.has(flag)) {
    refuse_new(fmt::format("give --{}, one of {}", flag, fmt::join(choices, ", ")));
  }
  std::string word = arguments.all(flag).front();
  if (std::ranges::find(choices, word) == choices.end()) {
    const std::string hint = rd::did_you_mean(word, choices);
    refuse_new(fmt::format("unknown {} '{}'{}", flag, word, hint));
  }
  return word;
}

std::string name_for(const Arguments& arguments, const fs::path& folder) {
  const fs::path whole = fs::weakly_canonical(fs::absolute(folder) / "plugin.toml");
  std::string name = arguments.one("name").value_or(whole.parent_path().filename());
  if (!package::is_name(name)) {
    refuse_new(
        fmt::format("'{}' cannot name a plugin; give --name, with {}", name, package::name_rule));
  }
  if (fs::exists(own_folder() / "plugins" / name)) {
    refuse_new(fmt::format("redraft has a plugin '{}'; give another --name", name));
  }
  return name;
}

void check_rubric_role(const Project& project) {
  if (fs::exists(project.templates())) {
    return;
  }
  Words prompted = names_of(roles());
  std::erase_if(prompted, [&](const std::string& role) {
    return !fs::exists(project.templates().replace_filename(role));
  });
  refuse_new(
      fmt::format(
          "a rubric is a prompt for a chat model, so its role is one of {}; write the {} in c, cpp "
          "or python",
          fmt::join(prompted, ", "),
          project.role));
}

std::string for_shell(const std::string& word) {
  const bool plain = boost::all(word, boost::is_alnum() || boost::is_any_of("_-./"));
  return plain ? word : "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
}

void print_next_steps(const Project& project, const fs::path& folder) {
  const std::string where = for_shell(folder);
  fmt::print("Edit {} and plugin.toml, then:\n\n", project.language.source);
  if (project.is_compiled()) {
    const std::string build = for_shell(folder / "build");
    fmt::print("  cmake -S {0} -B {1} && cmake --build {1}\n", where, build);
  }
  fmt::print(
      "  redraft plugin test {0}\n"
      "  redraft plugin show {1} --plugin-path {0}\n\n"
      "A config names it as use = \"{1}/{2}\", and `redraft run` takes the same --plugin-path.\n",
      where,
      project.name,
      project.role);
}

}  // namespace

ExitStatus plugin_new(const Arguments& arguments) {
  const std::vector<Language> languages{
      {"c", "plugin.c", "C"},
      {"cpp", "plugin.cpp", "CXX"},
      {"python", "plugin.py"},
      {"rubric", "prompt.txt"}};
  const fs::path folder = arguments.operand(0);
  if (folder.empty() || (fs::exists(folder) && !fs::is_directory(folder))) {
    refuse_new(fmt::format("'{}' is not a folder", folder.string()));
  }
  const std::string role = chosen(arguments, "role", names_of(roles()));
  const std::string language = chosen(arguments, "language", names_of(languages));
  const Project project{name_for(arguments, folder), role, *find_named(languages, language)};
  if (project.is_rubric()) {
    check_rubric_role(project);
  }

  const auto files = files_of(project);
  for (const auto& [name, content] : files) {
    if (is_taken(folder / name)) {
      throw UsageError({folder / name}, "this exists, so nothing was written; name a new folder");
    }
  }
  fs::create_directories(folder);
  for (const auto& [name, content] : files) {
    put_file(folder / name, content);
    fmt::print("wrote {}\n", (folder / name).string());
  }
  print_next_steps(project, folder);
  return done;
}

}  // namespace redraft::cli
