#include "stages/train/overlap.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <ranges>
#include <unordered_map>

#include "base/console.hpp"
#include "catalog/identity.hpp"
#include "stages/train/training.hpp"

namespace redraft {

namespace {

using FieldPaths = std::set<std::vector<std::string>>;

/// The fields of the item that reach the node, directly or through others.
void add_fields_before(
    const Graph& graph, size_t node, std::set<size_t>& seen, FieldPaths& fields) {
  for (const Input& input : graph.nodes[node].inputs) {
    input.from.for_each_leaf([&](const Reference& leaf) {
      if (leaf.kind == Reference::Kind::item) {
        fields.insert(leaf.path);
      } else if (seen.insert(leaf.node).second) {
        add_fields_before(graph, leaf.node, seen, fields);
      }
    });
  }
}

/// Those that reach the node at `path`. Within a called graph, a field is an input of its caller.
FieldPaths fields_seen_by(const Graph& graph, std::span<const std::string> path) {
  Graph narrowed = graph;
  Node& node = *find_named(narrowed.nodes, path.front());
  if (node.graph != nullptr) {
    const FieldPaths inner = fields_seen_by(*node.graph, path.subspan(1));
    std::erase_if(node.inputs, [&](const Input& input) {
      return std::ranges::none_of(
          inner, [&](const auto& field) { return field.front() == input.port.name; });
    });
  }
  FieldPaths fields;
  std::set<size_t> seen;
  add_fields_before(narrowed, &node - narrowed.nodes.data(), seen, fields);
  return fields;
}

/// Two graphs may have other names for the same fields, so only the values count. Empty when the
/// node gets nothing from the item.
std::string content_of(const Item& item, const FieldPaths& fields) {
  std::multiset<std::string> parts;
  for (const auto& field : fields) {
    const Value& value = follow(item.fields, field);
    const bool is_list = value.kind() == RD_LIST;
    if (!value.is_null() && !(is_list && value.list().empty())) {
      parts.insert(digest_of_values({{"value", is_list ? value : List{value}}}));
    }
  }
  return item.failure ? "" : fmt::to_string(fmt::join(parts, ""));
}

/// A large set is read only as far as the stage reads it, so that the cost grows with the job.
std::vector<int64_t> positions_to_compare(
    const Dataset& dataset, size_t part, const std::set<DataOrder::Pick>& to_be_met) {
  constexpr int64_t most_read_whole = 20'000;
  std::vector<int64_t> positions;
  if (dataset.count() <= most_read_whole) {
    positions.resize(dataset.count());
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
  }
  for (const DataOrder::Pick& pick : to_be_met) {
    if (pick.part == part) {
      positions.push_back(pick.index);
    }
  }
  return positions;
}

/// By their positions, the validation items that are also trained on, each described with its twin.
std::map<int64_t, std::string> find_overlap(const TrainingStage& stage, uint64_t seed) {
  const Validation& validation = *stage.validation();
  FieldPaths held_out_fields;
  FieldPaths fields;
  for (size_t i = 0; i < stage.trained_parts().nodes.size(); ++i) {
    if (const std::string& path = validation.trained_nodes()[i]; !path.empty()) {
      held_out_fields.merge(fields_seen_by(validation.stage().graph(), split_path(path)));
      fields.merge(
          fields_seen_by(stage.graph(), split_path(stage.trained_parts().nodes[i].path())));
    }
  }
  std::unordered_multimap<std::string, std::pair<int64_t, std::string>> held_out;
  validation.stage().dataset().for_each([&](const Item& item) {
    if (std::string content = content_of(item, held_out_fields); !content.empty()) {
      held_out.emplace(std::move(content), std::pair(item.position, item.id));
    }
  });

  const std::set<DataOrder::Pick> to_be_met = stage.items_to_be_met(seed);
  std::map<int64_t, std::string> shared;
  for (size_t part = 0; part < stage.sources().size(); ++part) {
    Dataset& dataset = *stage.sources()[part].dataset;
    const std::vector<int64_t> positions = positions_to_compare(dataset, part, to_be_met);
    constexpr size_t chunk = 64;
    Progress progress(stage.name() + " (looking for overlap)", "items", std::ssize(positions), 1);
    for (size_t begin = 0; begin < positions.size() && !held_out.empty(); begin += chunk) {
      console::throw_if_cancelled();
      const size_t count = std::min(chunk, positions.size() - begin);
      for (const Item& item : dataset.fetch(std::span(positions).subspan(begin, count))) {
        const auto [first, last] = held_out.equal_range(content_of(item, fields));
        for (const auto& [position, id] : std::ranges::subrange(first, last) | std::views::values) {
          shared[position] = fmt::format("{} is {} of '{}'", id, item.id, dataset.name);
        }
        held_out.erase(first, last);
      }
      progress.show(static_cast<int64_t>(begin + count));
    }
  }
  return shared;
}

}  // namespace

void refuse_overlap(const Stage& stage, uint64_t seed) {
  const Validation* validation = validation_of(stage);
  const auto is_closed = [](const Stage::Source& source) { return source.dataset->count() == 0; };
  if (validation == nullptr || std::ranges::any_of(sources_with_validation(stage), is_closed)) {
    return;
  }
  const Dataset& held_out = validation->stage().dataset();
  std::string finding = fmt::format("'{}' is also its training data", held_out.name);
  if (std::ranges::count(stage.sources(), &held_out, &Stage::Source::dataset) == 0) {
    constexpr size_t most_named = 5;
    const auto shared = find_overlap(dynamic_cast<const TrainingStage&>(stage), seed);
    if (shared.empty()) {
      return;
    }
    finding = fmt::format(
        "{} of the {} items of '{}' give the model the same inputs as a training item: {}{}",
        shared.size(),
        held_out.count(),
        held_out.name,
        fmt::join(shared | std::views::values | std::views::take(most_named), ", "),
        shared.size() > most_named ? ", ..." : "");
  }
  const std::string message = fmt::format(
      "the validation data of the stage '{}' overlaps its training data, so its figures would be "
      "too good; {}",
      stage.name(),
      console::printable(finding));
  if (!validation->allows_overlap()) {
    validation->stage().table().at("data").fail(
        message + ". Take those items out of one side, or set validate.allow_overlap = true");
  }
  console::warn(message);
}

}  // namespace redraft
