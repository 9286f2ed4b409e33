#include <fmt/format.h>
#include <unistd.h>

#include <charconv>
#include <map>
#include <ranges>
#include <set>

#include "base/console.hpp"
#include "cli/arguments.hpp"
#include "conformance/suite.hpp"

namespace redraft::cli {

namespace {

using conformance::Finding;
using conformance::Outcome;

using Counts = std::map<Outcome, int>;

conformance::Seconds time_limit(const Arguments& arguments) {
  constexpr double day = 86'400;
  const std::string text = arguments.one("timeout").value_or("60");
  double seconds = 0;
  const char* end = text.data() + text.size();
  const bool is_number = std::from_chars(text.data(), end, seconds).ptr == end;
  const bool in_range = seconds > 0 && seconds <= day;
  if (!is_number || !in_range) {
    throw UsageError({"--timeout " + text}, "expected a number of seconds above 0, up to a day");
  }
  return conformance::Seconds(seconds);
}

/// glibc counts the freed blocks in each thread's cache as in use, which the rule `heap` would take
/// for a leak. The caches can be turned off only as a program starts.
void restart_without_malloc_caches(const Words& words) {
  const std::string wanted = "glibc.malloc.tcache_count=0";
  if (const char* tunables = std::getenv("GLIBC_TUNABLES"); tunables && tunables == wanted) {
    return;
  }
  setenv("GLIBC_TUNABLES", wanted.c_str(), 1);
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<const char*> command{program.c_str(), "plugin", "test"};
  std::ranges::transform(words, std::back_inserter(command), &std::string::c_str);
  command.push_back(nullptr);
  execv(program.c_str(), const_cast<char**>(command.data()));
  throw std::system_error(errno, std::generic_category(), "cannot start the checks");
}

void print_indented(std::string_view text) {
  for (const auto line : std::views::split(text, '\n')) {
    fmt::print("{:8}{}\n", "", console::printable({line.begin(), line.end()}));
  }
}

/// Prints the worst of the findings on one rule, with the details of each that is as bad.
void print_rule(const conformance::Rule& rule, std::vector<Finding> findings, Counts& counts) {
  constexpr std::array words{"pass", "skip", "warn", "fail"};
  std::erase_if(findings, [&](const Finding& finding) { return finding.rule != rule.name; });
  if (findings.empty()) {
    return;
  }
  const Outcome worst = std::ranges::max(findings, {}, &Finding::outcome).outcome;
  ++counts[worst];
  fmt::print("  {}  {:14} {}\n", words.at(static_cast<size_t>(worst)), rule.name, rule.demand);
  std::set<std::string> printed{""};
  for (const Finding& finding : findings) {
    if (finding.outcome == worst && printed.insert(finding.detail).second) {
      print_indented(finding.detail);
    }
  }
  if (worst >= Outcome::warn) {
    print_indented("Fix: " + rule.fix);
  }
}

}  // namespace

ExitStatus plugin_test(const Arguments& arguments) {
  const std::filesystem::path folder = arguments.operand(0);
  if (!std::filesystem::is_regular_file(folder / "plugin.toml")) {
    throw UsageError(
        {folder}, "this is no folder with a plugin.toml; `redraft plugin new` makes one");
  }
  restart_without_malloc_caches(arguments.words());

  Counts counts;
  const auto report = [&](const std::string& subject, const std::vector<Finding>& findings) {
    fmt::print("{}\n", subject);
    for (const conformance::Rule& rule : conformance::rules()) {
      print_rule(rule, findings, counts);
    }
  };
  conformance::test_plugin(folder, {time_limit(arguments), arguments.has("remote")}, report);
  fmt::print(
      "\n{} passed, {} failed, {} warned, {} skipped\n",
      counts[Outcome::pass],
      counts[Outcome::fail],
      counts[Outcome::warn],
      counts[Outcome::skip]);
  return counts[Outcome::fail] == 0 ? done : run_failed;
}

}  // namespace redraft::cli
