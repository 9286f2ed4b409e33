#include "base/command.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <boost/scope/defer.hpp>

#include "base/console.hpp"

namespace redraft {

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<std::string> for_python(std::vector<std::string> environment) {
  constexpr std::string_view name = "LD_LIBRARY_PATH=";
  if (const char* users = std::getenv("REDRAFT_USERS_LIBRARY_PATH")) {
    std::erase_if(environment, [&](const std::string& entry) { return entry.starts_with(name); });
    environment.push_back(std::string(name) + users);
  }
  return environment;
}

std::vector<char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](const std::string& text) {
    return const_cast<char*>(text.c_str());
  });
  return pointers;
}

bool run_command(
    const std::vector<std::string>& words,
    const std::vector<std::string>& environment,
    const std::filesystem::path& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const boost::scope::defer_guard destroy([&] { posix_spawn_file_actions_destroy(&actions); });
  if (!output.empty()) {
    posix_spawn_file_actions_addopen(
        &actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  }
  pid_t process = 0;
  const int error = posix_spawnp(
      &process,
      words.front().c_str(),
      &actions,
      nullptr,
      c_strings(words).data(),
      c_strings(environment).data());
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run " + words.front());
  }
  int status = 0;
  const bool ended = waitpid(process, &status, 0) == process;
  console::throw_if_cancelled();
  return ended && status == 0;
}

}  // namespace redraft
