#include <fmt/format.h>

#include <redraft/cxx/error.hpp>

#include "base/console.hpp"
#include "base/limit.hpp"
#include "base/location.hpp"
#include "base/paths.hpp"
#include "cli/commands.hpp"

namespace {

void check_limit_variables() {
  try {
    std::ranges::for_each(redraft::limits::all, &redraft::Limit::value);
  } catch (const rd::Error& error) {
    throw redraft::UsageError({"redraft"}, error.what());
  }
}

}  // namespace

int main(int count, char** arguments) {
  using namespace redraft;
  console::guard_streams(count > 1 && std::string_view(arguments[1]) == "export");
  try {
    point_libraries_at_their_data();
    check_limit_variables();
    return cli::dispatch({arguments + 1, arguments + count});
  } catch (const UsageError& error) {
    console::info(error.what());
    return cli::bad_usage;
  } catch (const std::exception& error) {
    console::info(fmt::format("redraft: {}", error.what()));
    return cli::run_failed;
  }
}
