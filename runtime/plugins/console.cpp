#include "plugins/console.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>
#include <optional>
#include <redraft/cxx/error.hpp>

namespace redraft::console {

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

std::atomic<bool> stop_asked{false};
std::mutex mutex;
std::optional<Clock::time_point> last_output;

/// 0 when stderr is not a terminal.
size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

void print_line(std::string_view prefix, std::string_view message) {
  const std::scoped_lock lock(mutex);
  fmt::print(stderr, "{}{}{}\n", terminal_width() > 0 ? "\r\033[K" : "", prefix, message);
  last_output = Clock::now();
}

}  // namespace

void info(std::string_view message) {
  print_line("", message);
}

void warn(std::string_view message) {
  print_line("warning: ", message);
}

void progress(std::string_view line) {
  const std::scoped_lock lock(mutex);
  const size_t width = terminal_width();
  last_output = last_output.value_or(Clock::now());  // Quick work needs no progress.
  if (Clock::now() - *last_output < (width > 0 ? 100ms : 10s)) {
    return;
  }
  last_output = Clock::now();
  if (width > 0) {
    fmt::print(stderr, "\r\033[K{}", line.substr(0, width - 1));
  } else {
    fmt::print(stderr, "{}\n", line);
  }
}

std::string printable(std::string text) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7f; };
  std::ranges::replace_if(text, is_control, ' ');
  return text;
}

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { stop_asked = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool cancelled() {
  return stop_asked;
}

void throw_if_cancelled() {
  if (stop_asked) {
    throw rd::Error(RD_CANCELLED, "interrupted");
  }
}

}  // namespace redraft::console
