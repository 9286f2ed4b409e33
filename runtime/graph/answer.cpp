#include "graph/answer.hpp"

#include <fmt/format.h>

namespace redraft {

void check_outputs(const Instance& instance, const Request& request, Result& result) {
  if (!result.ok()) {
    return;
  }
  for (const Port& port : instance.choice().component->outputs) {
    const Value* given = result.output.find(port.name);
    if (given == nullptr && port.optional) {
      continue;
    }
    std::optional<Value> value = given != nullptr ? port.type.convert(*given) : std::nullopt;
    if (!value) {
      const std::string message = fmt::format(
          "its manifest promises the output '{}' as {}, but it gave {} for the item '{}'",
          port.name,
          port.type.name(),
          given != nullptr ? Type::of(*given).name() : "none",
          request.id);
      instance.throw_fatal(RD_FATAL, message);
    }
    result.output.set(port.name, std::move(*value));
  }
}

}  // namespace redraft
