#include <fmt/format.h>
#include <poll.h>

#include <csignal>

#include "base/console.hpp"
#include "cli/arguments.hpp"
#include "report/table.hpp"
#include "server/http.hpp"

namespace redraft::cli {

namespace {

std::atomic<bool> asked_to_finish = false;

/// The first of these signals lets the calls that are under way end, and the next cancels them.
void finish_on_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) {
    asked_to_finish = true;
    console::catch_interrupts();
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool has_stdin_closed() {
  pollfd input{.fd = STDIN_FILENO};
  return poll(&input, 1, 0) > 0;
}

/// No plugin inherits it.
std::string take_token() {
  const char* variable = std::getenv("REDRAFT_TOKEN");
  std::string token = variable != nullptr ? variable : "";
  unsetenv("REDRAFT_TOKEN");
  return token;
}

int port_of(const Arguments& arguments) {
  const int64_t port = arguments.one("port") == "0" ? 0 : arguments.count("port").value_or(8300);
  if (port > UINT16_MAX) {
    throw UsageError({fmt::format("--port {}", port)}, "expected a number from 0 to 65535");
  }
  return static_cast<int>(port);
}

}  // namespace

ExitStatus serve(const Arguments& arguments) {
  server::HttpServer http(
      arguments.one("host").value_or("127.0.0.1"), port_of(arguments), take_token());
  Engine engine(arguments.catalog());
  console::catch_interrupts();
  server::Service service(engine, arguments.config(), arguments.all("graph"));

  finish_on_interrupts();
  fmt::print("Serving at {}\n", http.url());
  http.serve(service, [until_eof = arguments.has("until-eof")] {
    return asked_to_finish || console::cancelled() || (until_eof && has_stdin_closed());
  });
  if (const std::string usage = usage_table({{"models", service.usage()}}); !usage.empty()) {
    console::info(usage);
  }
  return console::cancelled() ? run_failed : done;
}

}  // namespace redraft::cli
