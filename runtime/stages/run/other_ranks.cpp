#include "stages/run/other_ranks.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "base/json.hpp"
#include "catalog/identity.hpp"
#include "host/ranks/replica.hpp"
#include "host/weights.hpp"
#include "stages/run/memory_plan.hpp"
#include "stages/train/trainer.hpp"

namespace redraft {

namespace {

/// Each rank reads its own files, and a difference would go unseen in the results.
Record traits_of(Instance& instance, const Experiment& experiment) {
  const Choice& choice = instance.choice();
  return {
      {"device", device_name(choice.device)},
      {"seed", experiment.seed},
      {"options", to_json(essentials_of(choice))},
      {"folders", to_json(folders_of(choice))},
      {"plugin", plugin_digest(*choice.plugin)},
      {"weights", weights_digest(instance, 0)}};
}

/// `table` is that of the model or the data set with that name.
void require_alike(const Setting& table, const std::string& name, const List& traits) {
  for (size_t rank = 1; rank < traits.size(); ++rank) {
    for (const auto& [trait, ours] : traits[0].record()) {
      if (const Value& theirs = traits[rank][trait]; theirs != ours) {
        table.fail(
            fmt::format(
                "'{}' differs in its {} between ranks: {} on rank 0, and {} on rank {}",
                name,
                trait,
                to_label(ours),
                to_label(theirs),
                rank));
      }
    }
  }
}

Record traits_of_data(const Stage& stage) {
  Record traits;
  for (const auto& [dataset, weight] : stage.sources()) {
    if (dataset->count() > 0) {
      const Value& fingerprint = dataset->fingerprint();
      traits.set(dataset->name, Record{{"items", dataset->count()}, {"content", fingerprint}});
    }
  }
  return traits;
}

class Follower {
 public:
  Follower(ranks::Job& job, Setting config, Engine& engine)
      : job_(job),
        experiment_(std::move(config), engine.catalog()),
        session_(engine, experiment_.seed, experiment_.threads) {
    session_.is_on_rank_0 = false;
    experiment_.ranks = job.size();
    experiment_.plugins();  // Refuses an altered plugin before its code runs.
    engine.set_budgets(experiment_.budgets);
    plan_.emplace(experiment_);
  }

  Record answer(const Record& request) {
    const std::string& type = request["type"].text();
    if (type == "defaults") {
      experiment_.set_defaults(request["defaults"].record());
      plan_.emplace(experiment_);
      return {};
    }
    if (type == "announce") {
      plan_->announce(stage_in(request));
      return {};
    }
    if (type == "prepare") {
      return prepare_to_train(stage_in(request), request);
    }
    if (type == "training") {
      return train(request);
    }
    const std::string& model = request["model"].text();
    return type == "create" ? create(model) : replicas_.at(model).answer(request);
  }

 private:
  Stage& stage_in(const Record& request) {
    const std::string& name = request["stage"].text();
    const std::vector<Stage*> stages = experiment_.with_validations();
    const auto stage = std::ranges::find(stages, name, &Stage::name);
    if (stage == stages.end()) {
      experiment_.settings.fail(fmt::format("the config has no stage '{}' here", name));
    }
    return **stage;
  }

  Record prepare_to_train(Stage& stage, const Record& request) {
    const Value& given = request["limit"];
    const auto limit = given.is_null() ? std::nullopt : std::optional(given.integer());
    for (const auto& [dataset, weight] : stage.sources()) {
      if (!dataset->is_generated()) {
        dataset->open(limit, experiment_.threads);
      } else if (const Value& folder = request["generated"][dataset->name]; !folder.is_null()) {
        dataset->open(folder.text(), limit, experiment_.threads);
      }
    }
    if (prepared_.insert(&stage).second) {
      stage.load(session_);
    }
    return traits_of_data(stage);
  }

  Record train(const Record& request) {
    if (request["what"] == "open") {
      auto& stage = dynamic_cast<TrainingStage&>(stage_in(request));
      trainer_.emplace(stage, RankContext{session_, {&job_}, plan_->shortage(stage)}, request);
    } else if (request["what"] == "close") {
      trainer_.reset();
    } else {
      return trainer_.value().answer(request);
    }
    return {};
  }

  Record create(const std::string& name) {
    ModelSpec* spec = find_named(experiment_.models, name);
    if (spec == nullptr) {
      experiment_.settings.fail(fmt::format("the config has no model '{}' here", name));
    }
    Instance& instance = session_.load(*spec).weights();
    replicas_.try_emplace(name, job_, instance);
    return traits_of(instance, experiment_);
  }

  ranks::Job& job_;
  Experiment experiment_;
  Session session_;
  std::set<const Stage*> prepared_;
  std::optional<MemoryPlan> plan_;
  std::map<std::string, ranks::Replica> replicas_;
  std::optional<Trainer> trainer_;
};

}  // namespace

void OtherRanks::set_defaults(const Record& defaults) {
  if (count() > 1) {
    job_->broadcast({{"type", "defaults"}, {"defaults", defaults}});
  }
}

void OtherRanks::announce(const Stage& stage) {
  if (count() > 1) {
    job_->broadcast({{"type", "announce"}, {"stage", stage.name()}});
  }
}

void OtherRanks::load(const Stage& stage, const Session& session) {
  for (const ModelSpec* model : stage.models()) {
    const ModelSpec& spec = model->weights();
    Instance& instance = session.model(*model).weights();
    // A service's limits and costs are counted on rank 0.
    const bool is_local = spec.component().uses_device && !spec.component().remote;
    if (count() == 1 || !is_local || shared_.contains(spec.name)) {
      continue;
    }
    const auto own_traits = [&] { return traits_of(instance, experiment_); };
    const auto traits = job_->broadcast({{"type", "create"}, {"model", spec.name}}, own_traits);
    require_alike(spec.choice.table, spec.name, {traits.begin(), traits.end()});
    shared_.try_emplace(spec.name, *job_, instance);
  }
  if (may_divide_items(stage)) {
    prepare_to_train(stage, nullptr);
  }
}

bool OtherRanks::may_divide_items(const Stage& stage) const {
  const auto is_everywhere = [this](const ModelSpec* model) {
    return shared_.contains(model->name);
  };
  return stage.trains() && std::ranges::all_of(stage.trained_models(), is_everywhere);
}

void OtherRanks::prepare_to_train(const Stage& stage, const RunFolder* folder) {
  Record generated;
  for (const auto& [dataset, weight] : stage.sources()) {
    if (dataset->is_generated() && folder != nullptr) {
      generated.set(dataset->name, absolute(folder->data(dataset->name)).string());
    }
  }
  const std::vector<Record> by_rank = job_->broadcast(
      {{"type", "prepare"},
       {"stage", stage.name()},
       {"limit", limit_ ? Value(*limit_) : Value()},
       {"generated", generated}},
      [&] { return traits_of_data(stage); });
  for (const auto& [dataset, weight] : stage.sources()) {
    List traits;
    for (const Record& theirs : by_rank) {
      traits.push_back(theirs[dataset->name]);
    }
    if (!dataset->is_generated() || folder != nullptr) {
      require_alike(dataset->choice().table, dataset->name, traits);
    }
  }
}

ranks::Team OtherRanks::form_team(const Stage& stage, const RunFolder& folder) {
  if (!may_divide_items(stage)) {
    return {};
  }
  for (const ModelSpec* model : stage.trained_models()) {
    shared_.at(model->name).sums_gradients();
  }
  for (const ModelSpec* model : stage.models()) {
    const ModelSpec& weights = model->weights();
    if (weights.shared_bytes > 0) {
      console::warn(
          fmt::format(
              "'{}' shares rank 0's device, so rank 0 trains the stage '{}' alone; give the server "
              "a device of its own",
              weights.name,
              stage.name()));
      return {};
    }
    if (shared_.contains(weights.name) && shared_.at(weights.name).is_alone()) {
      return {};
    }
  }
  prepare_to_train(stage, &folder);
  return {job_};
}

void follow(ranks::Job& job, const std::function<Setting()>& read_config, Engine& engine) {
  std::optional<Follower> follower;
  job.follow([&](const Record& request) {
    if (!follower) {
      follower.emplace(job, read_config(), engine);
    }
    return follower->answer(request);
  });
}

}  // namespace redraft
