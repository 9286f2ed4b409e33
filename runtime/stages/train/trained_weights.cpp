#include "stages/train/trained_weights.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <redraft/cxx/random.hpp>
#include <redraft/cxx/suggest.hpp>

#include "base/console.hpp"
#include "config/toml.hpp"
#include "host/policy.hpp"
#include "host/weights.hpp"
#include "stages/train/notes.hpp"
#include "store/digests.hpp"
#include "store/run_folder.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

/// A stage that has a checkpoint, and one of the models in it.
struct Trained {
  StageRow stage;
  std::string model;
};

/// Keeps those for which `name_of` gives what the user asked for with `flag`, if anything.
template <class NameOf>
void narrow(
    std::vector<Trained>& stages,
    std::string_view flag,
    const std::optional<std::string>& asked,
    NameOf name_of) {
  std::vector<std::string> names;
  std::ranges::transform(stages, std::back_inserter(names), name_of);
  std::erase_if(stages, [&](const Trained& one) { return asked && name_of(one) != *asked; });
  if (stages.empty()) {
    throw UsageError(
        {fmt::format("--{} {}", flag, *asked)},
        fmt::format(
            "the run has no checkpoint of that {}{}", flag, rd::did_you_mean(*asked, names)));
  }
}

Trained choose_stage(const WeightsExport& wanted, const Database& database) {
  const auto model_of = [](const Trained& one) { return one.model; };
  std::vector<Trained> stages;
  for (const StageRow& stage : database.stages()) {
    for (const std::string& model :
         stage.step > 0 ? models_trained_by(database, stage.name) : std::vector<std::string>()) {
      stages.push_back({stage, model});
    }
  }
  if (stages.empty()) {
    throw UsageError({wanted.run}, "this run has no checkpoint, so it has no weights to export");
  }
  narrow(stages, "model", wanted.model, model_of);
  narrow(stages, "stage", wanted.stage, [](const Trained& one) { return one.stage.name; });
  std::set<std::string> models;
  std::ranges::transform(stages, std::inserter(models, models.end()), model_of);
  if (models.size() > 1) {
    throw UsageError(
        {wanted.run},
        fmt::format("this run trained {}; choose with --model", fmt::join(models, ", ")));
  }
  StageRow& stage = stages.back().stage;
  if (wanted.step) {
    stage.step = find_checkpoint(database, stage, *wanted.step, {"--step " + *wanted.step});
  }
  return stages.back();
}

void load_checked(Policy& policy, const StoredPolicy& stored) {
  const Descriptor held = hold_checkpoint(stored.checkpoint);
  check_digests(stored.checkpoint);
  policy.load(stored.folder);
}

/// A run in progress deletes a checkpoint once it has a newer one, unless that is held in time.
StageRow load_latest(const WeightsExport& wanted, const Database& database, Policy policy) {
  while (true) {
    console::throw_if_cancelled();
    const auto [stage, model] = choose_stage(wanted, database);
    const StoredPolicy stored(wanted.run, database, stage, model);
    try {
      load_checked(policy, stored);
      return stage;
    } catch (const std::exception&) {
      if (RunFolder::checkpoint(wanted.run, choose_stage(wanted, database).stage) ==
          stored.checkpoint) {
        throw;
      }
    }
  }
}

}  // namespace

std::vector<std::string> models_trained_by(const Database& run, const std::string& stage) {
  const Value trained = run.fact("trained")[stage];
  std::vector<std::string> names;
  for (const Value& name : trained.kind() == RD_LIST ? trained.list() : List{trained}) {
    names.push_back(name.text());
  }
  return names;
}

StoredPolicy::StoredPolicy(
    const fs::path& run, const Database& database, const StageRow& stage, const std::string& model)
    : checkpoint(RunFolder::checkpoint(run, stage)) {
  const std::vector<std::string> models = models_trained_by(database, stage.name);
  folder = RunFolder::policy_in(
      checkpoint, std::ranges::find(models, model) - models.begin(), models.size());
}

void load_weights(Session& session, const ModelSpec& model, const StoredPolicy& stored) {
  session.engine.forget(model);
  Policy policy(session.model(model).weights());
  load_checked(policy, stored);
  policy.begin(false);
}

uint64_t seed_of_model(const Database& run, const std::string& model) {
  const Value inherited = run.fact("origins")[model]["seed"];
  return inherited.is_null() ? rd::derive(run.fact("identity")["seed"].integer(), model)
                             : std::stoull(inherited.text());
}

StageRow export_trained_weights(WeightsExport wanted, const Database& database, Engine& engine) {
  const fs::path to = (fs::weakly_canonical(fs::absolute(wanted.to)) / "").parent_path();
  check_vacant(to);
  const std::string name = choose_stage(wanted, database).model;
  wanted.model = name;

  // The other models, and the data, need not be at hand any more.
  const Setting config = read_toml(wanted.run / "config.toml");
  ModelSpec spec{name, engine.catalog().choose(config.at("models").at(name))};
  spec.choice.device = RD_DEVICE_CPU;  // Nor need the GPU that it was trained on.
  spec.seed = seed_of_model(database, name);
  const std::shared_ptr<LoadedModel> model =
      engine.load(spec, 0, static_cast<int>(config.at("threads").integer()));
  engine.forget(spec);
  Instance& weights = model->instance;
  StageRow stage = load_latest(wanted, database, Policy(weights));

  fs::create_directories(to.parent_path());
  const TemporaryFolder scratch(to.parent_path());
  const fs::path draft = scratch.path() / to.filename();
  fs::create_directory(draft);
  export_weights(weights, wanted.form, draft);
  sync_folder(draft);
  console::throw_if_cancelled();
  move_folder(draft, to);
  return stage;
}

}  // namespace redraft
