#include "report/stage_facts.hpp"

#include <ranges>

#include "base/fields.hpp"
#include "stages/metric.hpp"

namespace redraft {

namespace {

List outlined_stages(const Database& database) {
  return elements_of(database.fact("outline")["stages"]);
}

void add_nodes(
    const Value& graphs,
    const std::string& graph,
    const std::string& prefix,
    std::map<std::string, Value>& nodes) {
  for (const Value& level : graphs[graph]["levels"].list()) {
    for (const Value& node : level.list()) {
      const std::string path = prefix + node["name"].text();
      nodes.emplace(path, node);
      if (!node["graph"].is_null()) {
        add_nodes(graphs, node["graph"].text(), path + ".", nodes);
      }
    }
  }
}

}  // namespace

StageFacts::StageFacts(const Database& database, const std::string& stage) {
  for (const Value& outlined : outlined_stages(database)) {
    if (outlined["name"] == stage && !outlined["scales"].is_null()) {
      tested_ = outlined["tested"];
      scales_ = outlined["scales"].record();
      const List& data = outlined["data"].list();
      count_ = data.size() == 1 ? database.fact("counts")[data.front().text()] : Value();
    }
  }
}

std::vector<std::string> StageFacts::metrics() const {
  const auto names = scales_ | std::views::keys;
  return {names.begin(), names.end()};
}

std::optional<Interval> StageFacts::scale_of(const std::string& metric) const {
  for (const auto& [name, whole] : scales_) {
    const bool is_part = is_part_of(metric, name);
    const Value& scale = is_part ? field_scale(whole, metric.substr(name.size() + 1)) : whole;
    if ((is_part || metric == name) && scale.kind() == RD_LIST) {
      return to_interval(scale);
    }
  }
  return std::nullopt;
}

std::map<std::string, Value> outlined_nodes(const Database& database, const std::string& stage) {
  std::map<std::string, Value> nodes;
  for (const Value& outlined : outlined_stages(database)) {
    if (outlined["name"] == stage) {
      add_nodes(database.fact("outline")["graphs"], outlined["graph"].text(), "", nodes);
    }
  }
  return nodes;
}

std::string without_indexes(std::string path) {
  for (size_t open = path.find('['); open != std::string::npos; open = path.find('[', open)) {
    path.erase(open, path.find(']', open) + 1 - open);
  }
  return path;
}

Value effective_limit(const Database& database) {
  const Value counts = database.fact("counts");
  const auto is_cut = [](const Value& count) { return count["items"] != count["all"]; };
  const bool cuts =
      counts.is_null() || std::ranges::any_of(counts.record() | std::views::values, is_cut);
  return cuts ? database.fact("identity")["--limit"] : Value();
}

List stages_to_come(const Database& database) {
  const std::vector<StageRow> begun = database.stages();
  List names;
  for (const Value& outlined : outlined_stages(database)) {
    if (find_named(begun, outlined["name"].text()) == nullptr) {
      names.push_back(outlined["name"]);
    }
  }
  return names;
}

Value editor_calls(const Database& database, const StageRow& stage, int64_t items) {
  const bool evaluates = stage.settings["kind"] == "eval" && stage.settings["stored"].is_null();
  if (!evaluates || items == 0) {
    return {};
  }
  std::map<std::string, Value> editors = outlined_nodes(database, stage.name);
  std::erase_if(editors, [](const auto& node) { return node.second["role"] != "editor"; });
  if (editors.empty()) {
    return {};
  }
  int64_t total = 0;
  for (const auto& [path, calls] : database.call_counts(stage.name)) {
    total += editors.contains(without_indexes(path)) ? calls : 0;
  }
  return Record{
      {"total", total}, {"mean", static_cast<double>(total) / static_cast<double>(items)}};
}

}  // namespace redraft
