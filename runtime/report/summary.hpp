// summary.json, from a run's database alone.
#pragma once

#include "report/classification.hpp"
#include "store/database.hpp"

namespace redraft {

Record summarise(const Database& database);

/// One of its `stages`, without the differences from others.
Record summarise_stage(const Database& database, const StageRow& stage);

/// How many items failed, in all stages.
int64_t failed_items(const Record& summary);

/// The table, among a stage's `metrics`, that gave rise to the metric; empty for a default one.
Record declaration_of(const Value& metrics, const std::string& name);

/// The class within which the item's score for the metric is averaged; empty without `macro`.
std::string macro_class(const Record& details, const std::string& name);

/// Whether the item has a failure in the metric, or in the whole that it is a part of.
bool has_failed_in(const Record& details, const std::string& metric);

/// Empty unless the item's stage has a `cluster`.
std::string cluster_of(const ItemRow& item);

/// What the item has stored for a metric with a `truth`.
PredictedItem predicted_item(const ItemRow& item, const std::string& metric);

/// For a metric with that `declaration`, whose items in the stage are `all`.
Classifier classifier_of(
    const Record& declaration, PredictedItems all, std::optional<Interval> scale);

/// A field for each element of the map.
template <class Map, class Convert>
Record to_record(const Map& map, Convert convert) {
  std::vector<Record::Field> fields;
  fields.reserve(map.size());
  for (const auto& [name, element] : map) {
    fields.emplace_back(name, std::invoke(convert, element));
  }
  return Record(std::move(fields));
}

}  // namespace redraft
