#include "host/isolation/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/command.hpp"
#include "base/limit.hpp"
#include "base/paths.hpp"
#include "host/isolation/channel.hpp"

namespace redraft::child {

namespace {

using namespace std::chrono_literals;

constexpr int liveness_pipe_number = 5;

/// What any process needs in order to start and to behave as the user's other programs do.
constexpr std::array<std::string_view, 9> always_passed{
    "PATH",
    "HOME",
    "TMPDIR",
    "LANG",
    "LC_ALL",
    "LD_LIBRARY_PATH",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    limits::pixels.variable};

std::vector<std::string> environment_for(const Manifest& plugin) {
  std::vector<std::string> entries;
  for (const std::string& entry : own_environment()) {
    const std::string name = entry.substr(0, entry.find('='));
    if (name.starts_with("OMPI_") || name.starts_with("PMIX_")) {
      continue;  // With these, MPI in the child would act as this rank.
    }
    if (!plugin.installed || std::ranges::count(always_passed, name) > 0 ||
        std::ranges::count(plugin.environment, name) > 0) {
      entries.emplace_back(entry);
    }
  }
  return entries;
}

/// `passed` maps each descriptor to its number in the child, which inherits no other.
pid_t spawn(const Command& command, std::initializer_list<std::pair<int, int>> passed) {
  std::vector<Descriptor> copies;  // Above the new numbers, so that no move overwrites another.
  for (const auto& [from, to] : passed) {
    copies.emplace_back(fcntl(from, F_DUPFD_CLOEXEC, liveness_pipe_number + 1));
  }
  const std::vector<char*> words = c_strings(command.words);
  const std::vector<char*> environment = c_strings(command.environment);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  for (size_t i = 0; i < copies.size(); ++i) {
    posix_spawn_file_actions_adddup2(&actions, copies[i].get(), std::data(passed)[i].second);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, liveness_pipe_number + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, words.front(), &actions, &attributes, words.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run " + command.words.front());
  }
  return pid;
}

}  // namespace

Command command_for(const Choice& choice) {
  Command command{{own_folder() / "redraft-child"}, environment_for(*choice.plugin)};
  if (!choice.plugin->python.empty()) {
    // Unbuffered, so that a crash loses no output.
    command.words = {choice.interpreter, "-u", own_folder() / "python"};
    command.environment = for_python(std::move(command.environment));
    // Or the order of a set of strings would differ from run to run.
    std::erase_if(command.environment, [](const std::string& entry) {
      return entry.starts_with("PYTHONHASHSEED=");
    });
    command.environment.emplace_back("PYTHONHASHSEED=0");
  }
  return command;
}

Process::Process(const Command& command, const Descriptor& socket, const Descriptor& memory) {
  std::array<int, 2> ends{};
  or_throw(pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
  const Descriptor theirs(ends[0]);
  liveness_pipe_ = Descriptor(ends[1]);
  pid_ = spawn(
      command,
      {{socket.get(), socket_number},
       {memory.get(), memory_number},
       {theirs.get(), liveness_pipe_number}});
  // When our end of the pipe closes, however that happens, the kernel kills the child's group.
  // PR_SET_PDEATHSIG would do so as soon as the thread that started the child had ended.
  fcntl(theirs.get(), F_SETOWN, -pid_);
  fcntl(theirs.get(), F_SETSIG, SIGKILL);
  fcntl(theirs.get(), F_SETFL, O_ASYNC);
}

Process::~Process() {
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::optional<std::string> Process::exit_reason(std::chrono::milliseconds timeout) const {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  siginfo_t state{};
  // It is not reaped here, so that its id cannot pass to another process before the group is
  // killed.
  while (waitid(P_PID, pid_, &state, WEXITED | WNOHANG | WNOWAIT) == 0 && state.si_pid == 0) {
    if (std::chrono::steady_clock::now() >= deadline) {
      return std::nullopt;
    }
    std::this_thread::sleep_for(2ms);
  }
  if (state.si_code == CLD_EXITED) {
    return fmt::format("exited with status {}", state.si_status);
  }
  const char* hint = state.si_status == SIGKILL ? ", perhaps for lack of memory" : "";
  return fmt::format("died of signal {} ({}){}", state.si_status, strsignal(state.si_status), hint);
}

void Process::signal(int number) const {
  kill(pid_, number);
}

}  // namespace redraft::child
