#include "report/export.hpp"

#include <fmt/format.h>

#include "values/json.hpp"

namespace redraft {

void export_items(const Database& database, std::FILE* out) {
  for (const StageRow& stage : database.stages()) {
    database.for_each_item(stage.name, [&](const ItemRow& item) {
      Record line{
          {"stage", stage.name},
          {"position", item.position},
          {"id", item.id},
          {"status", item.status}};
      for (const auto& [name, value] : item.details) {
        line.set(name, value);
      }
      Record calls;
      for (const CallRow& call : database.calls(stage.name, item.position)) {
        Record entry{{"status", call.status}, {"output", call.output}};
        if (!call.message.empty()) {
          entry.set("message", call.message);
        }
        calls.set(call.node, std::move(entry));
      }
      line.set("calls", std::move(calls));
      fmt::print(out, "{}\n", to_json(line));
    });
  }
}

}  // namespace redraft
