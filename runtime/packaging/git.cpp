#include "packaging/git.hpp"

#include <sstream>

#include "base/command.hpp"
#include "base/reading.hpp"
#include "base/writing.hpp"

namespace redraft::package {

namespace {

namespace fs = std::filesystem;

using Texts = std::vector<std::string>;

/// The user's, less what would aim git at another repository, as inside a hook.
Texts git_environment() {
  constexpr std::array dropped{
      "GIT_ALLOW_PROTOCOL=",
      "GIT_COMMON_DIR=",
      "GIT_DIR=",
      "GIT_INDEX_FILE=",
      "GIT_OBJECT_DIRECTORY=",
      "GIT_WORK_TREE="};
  // Other transports, such as ext::, run a command that the URL names.
  Texts variables{"GIT_ALLOW_PROTOCOL=file:git:http:https:ssh"};
  for (const std::string& variable : own_environment()) {
    const auto is_it = [&](const char* name) { return variable.starts_with(name); };
    if (std::ranges::none_of(dropped, is_it)) {
      variables.push_back(variable);
    }
  }
  return variables;
}

bool is_repository(const fs::path& folder) {
  std::error_code unreadable;
  return fs::is_regular_file(folder / ".git", unreadable) ||
         fs::exists(folder / ".git" / "HEAD", unreadable);
}

bool is_in_repository(const fs::path& folder) {
  return is_repository(folder) ||
         (folder.has_relative_path() && is_in_repository(folder.parent_path()));
}

/// A repository that ignores the whole folder, as it does a build, has no say in what is inside.
bool follows_repository(const fs::path& folder) {
  const Texts ask{"check-ignore", "--quiet", "./" + folder.filename().string()};
  return is_repository(folder) || (is_in_repository(folder) && !run_git(folder.parent_path(), ask));
}

}  // namespace

bool run_git(const fs::path& folder, const Texts& arguments, const fs::path& output) {
  Texts command{"git", "-C", folder};
  // Hooks and monitors are programs that a repository names.
  for (const char* setting :
       {"core.hooksPath=/dev/null", "core.fsmonitor=", "core.autocrlf=false"}) {
    command.insert(command.end(), {"-c", setting});
  }
  command.insert(command.end(), arguments.begin(), arguments.end());
  try {
    return run_command(command, git_environment(), output);
  } catch (const std::system_error& error) {
    throw UsageError({"git"}, "cannot run this program: " + error.code().message());
  }
}

GitIgnore::GitIgnore(const fs::path& folder) {
  if (is_in_repository(fs::canonical(folder)) || fs::exists(folder / ".gitignore")) {
    read(folder);
  }
}

bool GitIgnore::ignores(const fs::path& path) {
  const bool is_folder = fs::is_directory(fs::symlink_status(path));
  if (is_folder && (is_repository(path) || fs::exists(path / ".gitignore"))) {
    read(path);
  }
  return ignored_.contains(path);
}

void GitIgnore::read(const fs::path& folder) {
  const TemporaryFolder scratch(fs::temp_directory_path());
  Texts command{"ls-files", "-z", "--others", "--ignored", "--exclude-standard"};
  bool ready = true;
  if (!follows_repository(fs::canonical(folder))) {
    ready = run_git(scratch.path(), {"init", "--quiet", "--template="});
    command.insert(command.begin(), {"--git-dir", scratch / ".git", "--work-tree", "."});
  }
  if (!ready || !run_git(folder, command, scratch / "names")) {
    throw UsageError(
        {folder}, "git cannot tell which files it ignores here; mend what it reports above");
  }
  std::istringstream names(read_text(scratch / "names"));
  for (std::string name; std::getline(names, name, '\0');) {
    // An ignored repository within the folder is named whole, with a slash.
    ignored_.insert(folder / name.substr(0, name.find_last_not_of('/') + 1));
  }
}

}  // namespace redraft::package
