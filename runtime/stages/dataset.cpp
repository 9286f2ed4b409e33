#include "stages/dataset.hpp"

#include <fmt/format.h>

#include <redraft/cxx/marshal.hpp>

#include "values/json.hpp"

namespace redraft {

Dataset::Dataset(const Setting& table, const Catalog& catalog)
    : name(table.name), choice_(catalog.choose(table)) {
  const ComponentSpec& component = *choice_.component;
  if (component.role != "source") {
    table.at("use").fail(
        fmt::format(
            "data comes from a source, such as files/table, but {} has the role {}",
            choice_.use(),
            component.role));
  }
  fields_ = {"the data set '" + name + "'", component.outputs, component.outputs.empty()};
}

void Dataset::open(std::optional<int64_t> limit, int threads) {
  if (source_) {
    return;
  }
  // The run's seed stays out of it, so that runs with different seeds meet the same items.
  source_ = std::make_unique<Instance>("data." + name, choice_, 0, threads);
  const auto table = source_->table<rd_source>(RD_SOURCE_ID);
  const Record description = rd::receive([&](const rd_sink* sink, const rd_error* error) {
    return source_->enter([&](void* self) { return table.describe(self, sink, error); });
  });
  count_ = std::min(description["count"].integer(), limit.value_or(INT64_MAX));
  if (count_ <= 0) {
    choice_.table.fail(fields_.origin + " has no items");
  }
  if (fields_.open && !description["fields"].is_null()) {
    fields_.open = false;
    for (const auto& [field, type] : description["fields"].record()) {
      fields_.known.push_back({field, Type(type.text())});
    }
  }
}

std::vector<Item> Dataset::fetch(std::span<const int64_t> indexes) {
  std::vector<Request> requests;
  for (const int64_t index : indexes) {
    requests.push_back({{{"index", index}}, std::to_string(index), 0, requests.size()});
  }
  std::vector<Item> items;
  for (Result& result : source_->serve(source_->call_function(), requests)) {
    Item item{requests[items.size()].id, std::move(result.output)};
    if (!item.fields["id"].is_null()) {
      item.id = to_label(item.fields["id"]);
    }
    if (!result.ok()) {
      item.failure = std::make_shared<Failure>(result.status, source_->name(), result.message);
    }
    items.push_back(std::move(item));
  }
  return items;
}

}  // namespace redraft
