#include "stages/stage.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <redraft/cxx/random.hpp>

#include "base/subset.hpp"
#include "graph/parse.hpp"
#include "graph/scale.hpp"

namespace redraft {

namespace {

/// What the stage's `key` names, or else the only one that there is.
template <class Sequence>
auto* named_or_only(const Setting& stage, const char* key, const char* what, Sequence& all) {
  if (const Setting* given = stage.find(key)) {
    return find_named(all, given->choice(what, names_of(all)));
  }
  if (all.empty()) {
    stage.fail(fmt::format("the stage '{}' needs a {}, and the config has none", stage.name, what));
  }
  if (all.size() > 1) {
    stage.fail(
        fmt::format(
            "the stage '{}' needs the key '{}', to choose among: {}",
            stage.name,
            key,
            fmt::join(names_of(all), ", ")));
  }
  return &all.front();
}

std::vector<Stage::Source> parse_sources(const Setting& stage, std::deque<Dataset>& datasets) {
  const Setting* data = stage.find("data");
  if (data == nullptr || data->shape != Setting::Shape::table) {
    return {{named_or_only(stage, "data", "data set", datasets), 1}};
  }
  data->allow_only("'data', whose keys name data sets,", names_of(datasets));
  std::vector<Stage::Source> sources;
  for (const Setting& weight : data->entries()) {
    if (weight.real(0) > 0) {
      sources.push_back({find_named(datasets, weight.name), weight.real()});
    }
  }
  if (sources.empty()) {
    data->fail("'data' needs a data set with a weight above 0");
  }
  return sources;
}

/// Whatever fields the source salvaged still say which group the failure counts in.
LaneResult result_of_failed(const Item& item, std::span<const Reference> wanted) {
  LaneResult result{{}, item.failure};
  for (const Reference& reference : wanted) {
    const bool is_field = reference.kind == Reference::Kind::item;
    result.readings.push_back(
        {is_field ? follow(item.fields, reference.path) : Value(), item.failure});
  }
  return result;
}

}  // namespace

Stage::Stage(
    const Setting& table,
    const StageScope& scope,
    std::vector<std::string> keys,
    const Graph* default_graph)
    : table_(table) {
  keys.insert(keys.end(), {"name", "kind", "graph", "data", "from_stage"});
  table.allow_only(fmt::format("a stage of kind {}", table.at("kind").text()), keys);
  const bool takes_default = default_graph != nullptr && table.find("graph") == nullptr;
  graph_ = takes_default ? default_graph : named_or_only(table, "graph", "graph", scope.graphs);
  sources_ = parse_sources(table, scope.datasets);
}

Stage::Stage(const Graph& graph, const Stage* like)
    : table_(like != nullptr ? like->table_ : Setting{graph.name, graph.where}), graph_(&graph) {
  if (like != nullptr) {
    tested_ = like->tested_;
    scored_ = like->scored_;
  }
}

void Stage::check() const {
  for (const Source& source : sources_) {
    check(GraphTypes(*graph_, source.dataset->fields()));
  }
}

std::vector<const ModelSpec*> Stage::models() const {
  std::vector<const ModelSpec*> models;
  for_each_model_node(*graph_, [&](const Node& node, const std::string& /*path*/) {
    models.push_back(node.model);
  });
  return models;
}

std::vector<const Choice*> Stage::components() const {
  std::vector<const Choice*> components;
  components.reserve(sources_.size());
  for (const Source& source : sources_) {
    components.push_back(&source.dataset->choice());
  }
  for (const ModelSpec* model : models()) {
    components.insert(components.end(), {&model->choice, &model->weights().choice});
  }
  return components;
}

void Stage::load(Session& session) {
  for (const ModelSpec* model : models()) {
    if (session.is_on_rank_0 || !stays_on_rank_0(*model)) {
      session.load(*model);
    }
  }
}

std::map<std::string, Testing> Stage::testing() const {
  std::map<std::string, Testing> nodes;
  for (const std::string& path : tested_) {
    nodes[path] = {table_.find("sampling")};
  }
  return nodes;
}

std::vector<Phase> Stage::graph_phases(int64_t items, int64_t samples) const {
  std::vector<Phase> phases = phases_of(*graph_, items * samples, items);
  const std::vector<const ModelSpec*> called = models();
  std::erase_if(
      phases, [&](const Phase& phase) { return std::ranges::count(called, phase.model) == 0; });
  std::map<std::string, Testing> tested = testing();
  for (Phase& phase : phases) {
    const Testing& how = tested[phase.path];
    phase.sampling = phase.model->sampling(how.sampling, how.rollouts);
  }
  return phases;
}

Reference Stage::reference(const Setting& setting) const {
  Reference parsed = parse_reference(setting, names_of(graph_->nodes));
  parsed.for_each_leaf([this](const Reference& leaf) {
    if (leaf.kind == Reference::Kind::item) {
      named_fields_.insert(leaf.path.front());
    }
  });
  return parsed;
}

bool Stage::reads(const std::string& field) const {
  return find_named(graph_->reads, field) != nullptr || named_fields_.contains(field);
}

const Node& Stage::node_at(const Setting& setting) const {
  std::vector<std::string> paths;
  std::vector<const Node*> nodes;
  for_each_model_node(*graph_, [&](const Node& node, const std::string& path) {
    paths.push_back(path);
    nodes.push_back(&node);
  });
  return *nodes[std::ranges::find(paths, setting.choice("model node", paths)) - paths.begin()];
}

Value Stage::lowest(const std::string& name, const Value& scale) const {
  const Setting* given = table_.find("lowest");
  if (given != nullptr && given->shape == Setting::Shape::table) {
    given = given->find(name);
  }
  return given != nullptr ? Value(given->real()) : bottom_of(scale);
}

void Stage::check_lowest(const std::vector<std::string>& names) const {
  const Setting* given = table_.find("lowest");
  if (given != nullptr && given->shape == Setting::Shape::table) {
    given->allow_only("'lowest', whose keys name scores,", names);
  }
  std::ranges::for_each(names, [this](const std::string& name) { lowest(name, {}); });
}

uint64_t Stage::seed(const Session& session) const {
  return rd::derive(session.seed, name());
}

std::set<Device> Stage::devices() const {
  std::set<Device> devices;
  for (const ModelSpec* model : models()) {
    if (model->weights().is_on_device()) {
      devices.insert(model->weights().choice.device);
    }
  }
  return devices;
}

int64_t Stage::concurrency() const {
  std::set<const ModelSpec*> counted;
  int64_t calls = 0;
  for (const ModelSpec* model : models()) {
    if (const ModelSpec& weights = model->weights();
        weights.component().remote && counted.insert(&weights).second) {
      calls += static_cast<int64_t>(weights.concurrency);
    }
  }
  return calls;
}

Scheduler Stage::scheduler_for(const Session& session) const {
  Scheduler scheduler{session.models(), testing()};
  scheduler.forward = session.forward;
  const auto paths = scheduler.tested | std::views::keys;
  scheduler.score_lists = std::make_shared<std::map<std::string, ScoreLists>>(
      score_lists(*graph_, {paths.begin(), paths.end()}, scored_));
  return scheduler;
}

Task<std::vector<LaneResult>> Stage::run_items(
    const Scheduler& scheduler,
    std::span<const Item> items,
    std::span<const Seed> seeds,
    int64_t samples,
    std::span<const Reference> wanted,
    Hold hold) const {
  std::vector<LaneResult> results(items.size() * samples);
  Subset<Lane> lanes;
  for (size_t root = 0; root < results.size(); ++root) {
    const Item& item = items[root / samples];
    const Seed seed = seeds[root / samples];
    if (item.failure) {
      results[root] = result_of_failed(item, wanted);
    } else {
      lanes.add(root, {root, item.id, item.cells(), seed.derive(root % samples), seed});
      lanes.work.back().place = root % samples;
    }
  }
  auto running = scheduler.run(*graph_, lanes.work, wanted, std::move(hold));
  std::vector<LaneResult> ran = co_await std::move(running);
  lanes.scatter(std::move(ran), store_in(results));
  co_return results;
}

CallRow to_row(Turn turn) {
  auto& [status, output, message] = turn.result;
  return {
      std::move(turn.path),
      status_name(status),
      std::move(message),
      std::move(output),
      std::move(turn.transcript)};
}

Record to_record(const Failure& failure) {
  return {
      {"status", status_name(failure.status)},
      {"node", failure.node},
      {"message", failure.message}};
}

}  // namespace redraft
