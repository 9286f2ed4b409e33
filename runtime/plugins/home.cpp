#include "plugins/home.hpp"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace redraft {

namespace fs = std::filesystem;

fs::path redraft_home() {
  if (const char* chosen = std::getenv("REDRAFT_HOME"); chosen != nullptr && *chosen != '\0') {
    return fs::absolute(chosen);
  }
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') {
    return fs::absolute(home) / ".redraft";
  }
  const passwd* user = getpwuid(getuid());
  return fs::path(user != nullptr ? user->pw_dir : "/") / ".redraft";
}

fs::path own_folder() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "redraft";
}

}  // namespace redraft
