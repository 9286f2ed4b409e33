#include "server/service.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "base/paths.hpp"
#include "catalog/identity.hpp"

namespace redraft::server {

namespace {

/// Data is of use only to stages.
Setting without_idle_data(Setting config) {
  if (config.find("stages") == nullptr) {
    std::erase_if(config.children, [](const Setting& entry) { return entry.name == "data"; });
  }
  return config;
}

const Stage* first_eval_of(const Graph& graph, const Experiment& experiment) {
  for (const auto& stage : experiment.stages) {
    if (&stage->graph() == &graph && kind_of_stage(stage->table()) == "eval") {
      return stage.get();
    }
  }
  return nullptr;
}

void warn_of_untrained(const Stage& stage, const Stage& served) {
  for (const ModelSpec* model : stage.trained_models()) {
    const auto is_it = [&](const ModelSpec* called) { return &called->weights() == model; };
    if (std::ranges::any_of(served.models(), is_it) &&
        model->choice.table.find("from_run") == nullptr) {
      console::warn(
          fmt::format(
              "'{0}' is served as it was before the stage '{1}' trained it; for the trained "
              "weights, add --set models.{0}.from_run=RUN:{1}",
              model->name,
              stage.name()));
    }
  }
}

}  // namespace

Service::Service(Engine& engine, Setting config, const std::vector<std::string>& names)
    : experiment_(without_idle_data(std::move(config)), engine.catalog()),
      session_(engine, experiment_.seed, experiment_.threads) {
  // A run that crashes can be resumed, but a server's other clients would lose it.
  for (ModelSpec& model : experiment_.models) {
    Choice& choice = model.choice;
    choice.gives_up = false;
    choice.isolated =
        choice.table.boolean_or("isolate", choice.isolated || !is_own(*choice.plugin));
  }
  replace_stages(names);
  experiment_.plugins();  // Refuses one that was altered, before any of their code runs.
  engine.set_budgets(experiment_.budgets);
  const MemoryPlan plan(experiment_);
  plan.require_fit();
  plan.announce_all();
  load_models();

  std::vector<std::function<bool()>> shortages;
  shortages.reserve(graphs_.size());
  for (const ServedGraph* graph : graphs_) {
    shortages.push_back(plan.shortage(*graph));
  }
  batcher_.emplace(session_, graphs_, [shortages] {
    return std::ranges::any_of(shortages, [](const auto& is_short) { return is_short(); });
  });
}

void Service::replace_stages(const std::vector<std::string>& names) {
  if (experiment_.graphs.empty()) {
    experiment_.settings.fail("there is nothing to serve: the config needs a [graphs] table");
  }
  for (const std::string& name : names) {
    flag_choice("graph", name, names_of(experiment_.graphs));
  }
  const auto last_training =
      std::ranges::find_if(experiment_.stages.rbegin(), experiment_.stages.rend(), &Stage::trains);
  std::vector<std::unique_ptr<Stage>> stages;
  for (const Graph& graph : experiment_.graphs) {
    if (names.empty() || std::ranges::count(names, graph.name) > 0) {
      auto served = std::make_unique<ServedGraph>(graph, first_eval_of(graph, experiment_));
      if (last_training != experiment_.stages.rend()) {
        warn_of_untrained(**last_training, *served);
      }
      graphs_.push_back(served.get());
      stages.push_back(std::move(served));
    }
  }
  experiment_.stages = std::move(stages);
}

void Service::load_models() {
  if (std::ranges::count(experiment_.models, Caching::own_run, &ModelSpec::caching) > 0) {
    std::filesystem::create_directories(redraft_home() / "cache");
    scratch_.emplace(redraft_home() / "cache");
    session_.own_cache.emplace(scratch_->path(), CallCache::Access::sole);
  }
  for (const auto& stage : experiment_.stages) {
    stage->load(session_);
  }
  experiment_.load_start_weights(session_);
}

Record Service::usage() const {
  return usage_by_model(session_.usage, experiment_.models);
}

}  // namespace redraft::server
