#include "stages/eval/inference.hpp"

#include <fmt/format.h>

namespace redraft {

namespace {

std::vector<std::string> with_sweep_keys(std::vector<std::string> keys) {
  keys.insert(keys.end(), {"tested", "sampling", "lowest", "batch", "gallery"});
  return keys;
}

Value first_image(std::span<const Reading> readings) {
  for (const auto& [value, failure] : readings) {
    const bool is_list = value.kind() == RD_LIST && !value.list().empty();
    if (const Value& first = is_list ? value.list().front() : value; first.kind() == RD_IMAGE) {
      return first;
    }
  }
  return {};
}

}  // namespace

InferenceStage::InferenceStage(
    const Setting& table,
    const StageScope& scope,
    std::vector<std::string> keys,
    const Graph* default_graph)
    : Stage(table, scope, with_sweep_keys(std::move(keys)), default_graph),
      batch_(table.integer_or("batch", 0)) {
  if (sources().size() > 1) {
    table.at("data").fail(
        fmt::format(
            "a stage of kind {} takes one data set; give each its own stage",
            table.at("kind").text()));
  }
  if (const Setting* gallery = table.find("gallery")) {
    for (const Setting& element : gallery->elements()) {
      gallery_.push_back(reference(element));
    }
  }
  const Setting* given = table.find("tested");
  if (given != nullptr && given->scalar != Value("")) {
    std::set<std::string> paths;
    for (const Setting& path : given->elements()) {
      node_at(path).model->sampling(table.find("sampling"), false);
      paths.insert(path.text());
    }
    set_tested(std::move(paths));
  }
  if (const Setting* sampling = table.find("sampling"); sampling != nullptr && tested().empty()) {
    sampling->fail("'sampling' changes the tested node, so the stage needs 'tested' too");
  }
}

void InferenceStage::check(const GraphTypes& types) const {
  for (const Reference& picture : gallery_) {
    types.expect(picture, Type("list<image>"), "'gallery'");
  }
}

std::vector<Phase> InferenceStage::phases() const {
  return graph_phases(window_size(), tries());
}

std::vector<Reference> InferenceStage::wanted() const {
  std::vector<Reference> references = assessed();
  references.insert(references.end(), gallery_.begin(), gallery_.end());
  return references;
}

ItemRow InferenceStage::row_of(
    const Item& item, std::span<LaneResult> tries, const RunFolder& folder) const {
  const auto [found, fault] = assess(item, tries);
  Record details{{"item", item.fields}};
  for (const auto& [name, value] : found) {
    details.set(name, value);
  }
  if (!gallery_.empty()) {
    details.set("picture", first_image(std::span(tries.front().readings).last(gallery_.size())));
  }
  const auto bad =
      std::ranges::find_if(tries, [](const auto& one) { return one.bad_reply != nullptr; });
  if (bad != tries.end()) {
    details.set("bad_reply", to_record(*bad->bad_reply));
  }
  if (fault) {
    details.set("failure", to_record(*fault));
  }
  const std::string status = status_name(fault ? fault->status : RD_OK);
  ItemRow row{item.position, item.id, status, folder.storable(details).record()};
  for (Turn& turn : tries.front().turns) {
    row.calls.push_back(to_row(std::move(turn)));
  }
  return row;
}

std::set<int64_t> InferenceStage::positions_done(
    const StageContext& context, int64_t begin, int64_t end) const {
  return context.folder.database().positions(name(), begin, end, !context.retry_failed);
}

}  // namespace redraft
