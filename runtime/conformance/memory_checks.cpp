#include <fmt/format.h>

#include <redraft/cxx/marshal.hpp>

#include "conformance/checks.hpp"
#include "host/isolation/proxy.hpp"
#include "host/planner.hpp"
#include "memory/devices.hpp"
#include "memory/size.hpp"

namespace redraft::conformance {

namespace {

constexpr size_t mebibyte = 1 << 20;

size_t held_by(const Instance& instance) {
  return ledger_of(instance.choice().device).account(instance.name()).bytes.now();
}

/// What may be held besides weights. Python's figure has its tokenizers and late imports in it, or
/// on a GPU cuBLAS's working space, which parking frees.
size_t slack_for(const Choice& choice, bool parked) {
  const bool has_more = choice.device == RD_DEVICE_CPU || !parked;
  return !choice.plugin->python.empty() && has_more ? 256 * mebibyte : mebibyte;
}

template <class Function, class... Arguments>
void move_model(Instance& instance, const char* name, Function function, Arguments... arguments) {
  const int64_t deaths = child::faults_so_far().deaths;
  try {
    rd::checked([&](const rd_error* error) {
      return instance.enter([&](void* self) { return function(self, arguments..., error); });
    });
  } catch (const rd::Error& error) {
    fail(fmt::format("`{}` failed: {}", name, error.what()));
  }
  if (child::faults_so_far().deaths > deaths) {
    fail_rule("no-crash", fmt::format("its process ended in `{}`", name));
  }
}

void expect_no_less(const Footprint& larger, const Footprint& smaller, const char* what) {
  if (larger.weights != smaller.weights) {
    fail(fmt::format("'weights' changes with {}", what));
  }
  if (larger.training_state < smaller.training_state || larger.working < smaller.working) {
    fail(fmt::format("it plans less memory for {}", what));
  }
}

}  // namespace

void park(Subject& subject, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  const auto table = subject.instance().table<rd_memory>(RD_MEMORY_ID);
  move_model(subject.instance(), "park", table.park, rd::to_c(folder.native()));
}

void restore(Subject& subject) {
  const auto table = subject.instance().table<rd_memory>(RD_MEMORY_ID);
  move_model(subject.instance(), "restore", table.restore);
}

void check_parking(Subject& subject, const Trial& trial, const std::filesystem::path& folder) {
  for (int round = 0; round < 2; ++round) {
    park(subject, folder);
    restore(subject);
    check_repeatable(subject, trial);
  }
  if (!subject.component().uses_device) {
    warn("it is never parked, as its manifest lacks `uses_device = true`");
  }
}

void check_parking_frees(Subject& subject, const std::filesystem::path& folder) {
  const size_t before = held_by(subject.instance());
  park(subject, folder);
  const size_t parked = held_by(subject.instance());
  restore(subject);
  if (parked > std::max(before / 2, slack_for(subject.instance().choice(), /*parked=*/true))) {
    fail(fmt::format("parked, it holds {} of its {}", format_size(parked), format_size(before)));
  }
}

void check_planner(Subject& subject) {
  const Choice& choice = subject.instance().choice();
  const Record sampling = choice.sampling({}, false);
  Planner planner(choice);
  Footprint one;
  try {
    one = planner.plan({}, sampling);
  } catch (const CannotPlan& reason) {
    warn(fmt::format("it cannot tell: {}", reason.what()));
  }
  expect_no_less(planner.plan({.items = 16, .groups = 16}, sampling), one, "more items");
  if (choice.component->trainable) {
    expect_no_less(
        planner.plan({.training = true, .keeps_reference = true}, sampling),
        planner.plan({.training = true}, sampling),
        "a reference");
  }
  const size_t held = held_by(subject.instance());
  const auto [least, most] = std::minmax(held, one.weights);
  if (most - least > least / 4 + slack_for(choice, /*parked=*/false)) {
    fail(
        fmt::format(
            "it plans {} of weights, and the instance holds {}",
            format_size(one.weights),
            format_size(held)));
  }
}

}  // namespace redraft::conformance
