#include "graph/meter.hpp"

#include <fmt/format.h>

#include "plugins/console.hpp"

namespace redraft {

namespace {

int64_t tokens(const Value& usage, std::string_view name) {
  const bool given = usage.kind() == RD_RECORD && usage[name].kind() == RD_INTEGER;
  return given ? std::max<int64_t>(usage[name].integer(), 0) : 0;
}

}  // namespace

bool Meter::admits(size_t in_flight) const {
  if (in_flight >= spec_.concurrency) {
    return false;
  }
  if (!spec_.max_cost || can_afford(in_flight + 1)) {
    return true;
  }
  if (in_flight > 0) {
    return false;
  }
  throw rd::Error(
      RD_FATAL,
      fmt::format(
          "'{0}' has cost {1:.4f}, and another call could pass its max_cost of {2}; to go on, "
          "raise it, as with --set models.{0}.max_cost={3}",
          spec_.name,
          log_.total(spec_.name).cost,
          *spec_.max_cost,
          std::max(2 * *spec_.max_cost, 1.0)));
}

/// Each call is expected to cost as much as the dearest so far. Until one has cost anything, they
/// go one at a time.
bool Meter::can_afford(size_t calls) const {
  constexpr double rounding = 1e-9;
  const Usage used = log_.total(spec_.name);
  const double each = std::max(used.dearest_call, spec_.price.call);
  const bool price_is_known = used.cost > 0 || !spec_.price.counts_tokens();
  const double left = *spec_.max_cost - used.cost;
  return price_is_known ? static_cast<double>(calls) * each <= left + rounding
                        : calls == 1 && left > each;
}

void Meter::count(const Value& reported, bool succeeded) {
  constexpr double million = 1e6;
  const Price& price = spec_.price;

  Usage usage{1, 0, tokens(reported, "input_tokens"), tokens(reported, "output_tokens")};
  usage.cost = static_cast<double>(usage.input_tokens) * price.input / million +
               static_cast<double>(usage.output_tokens) * price.output / million +
               (succeeded || !reported.is_null() ? price.call : 0);
  usage.dearest_call = usage.cost;
  log_.add(spec_.name, usage, spec_.component().remote);

  const bool uncounted = succeeded && usage.input_tokens + usage.output_tokens == 0;
  if (uncounted && price.counts_tokens() && !warned_.exchange(true)) {
    console::warn(
        fmt::format(
            "'{}' reports no tokens, so they add nothing to its cost; give it price.call",
            spec_.name));
  }
}

void Meter::count_hits(int64_t hits) {
  log_.add(spec_.name, {.hits = hits}, false);
}

}  // namespace redraft
