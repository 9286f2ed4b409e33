#include "stages/run/start_weights.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <redraft/cxx/suggest.hpp>

#include "catalog/identity.hpp"
#include "host/weights.hpp"
#include "stages/run/contents.hpp"
#include "stages/run/resume.hpp"
#include "stages/train/trained_weights.hpp"
#include "store/digests.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

struct Address {
  fs::path run;
  std::string stage;
  std::optional<std::string> checkpoint;
};

/// "RUN:STAGE" or "RUN:STAGE:CHECKPOINT". A folder's name may have colons too.
Address parse_address(const Setting& key) {
  Setting folder = key;
  std::vector<std::string> parts;
  while (!exists(folder.path() / RunFolder::database_name)) {
    const std::string text = folder.text();
    const size_t colon = text.rfind(':');
    if (colon == std::string::npos || parts.size() == 2) {
      key.fail(
          fmt::format(
              R"(there is no run in {}; 'from_run' is a run's folder and a stage, as in "runs/a:sft")",
              folder.path().string()));
    }
    parts.push_back(text.substr(colon + 1));
    folder.scalar = text.substr(0, colon);
  }
  if (parts.empty()) {
    key.fail(fmt::format(R"('from_run' needs a stage too, as in "{}:sft")", key.text()));
  }
  return {
      folder.path(), parts.back(), parts.size() > 1 ? std::optional(parts.front()) : std::nullopt};
}

StageRow find_stage(const Database& run, const Address& address, const Setting& key) {
  std::vector<StageRow> stages = run.stages();
  std::erase_if(stages, [](const StageRow& stage) { return stage.step == 0; });
  StageRow* stage = find_named(stages, address.stage);
  if (stage == nullptr) {
    key.fail(
        fmt::format(
            "the run {} has no checkpoint of a stage '{}'{}",
            address.run.string(),
            address.stage,
            rd::did_you_mean(address.stage, names_of(stages))));
  }
  if (!stage->done && address.checkpoint.value_or("best") == "best") {
    key.fail(
        fmt::format(
            R"(the stage '{1}' of {0} has not ended; let it end, or name a step, as in "{0}:{1}:{2}")",
            address.run.string(),
            stage->name,
            stage->step));
  }
  if (address.checkpoint) {
    stage->step = find_checkpoint(run, *stage, *address.checkpoint, key.where);
  }
  return *stage;
}

/// The only model that the stage trained, or else the one with this name.
std::string model_to_take(
    const Database& run, const StageRow& stage, const std::string& name, const Setting& key) {
  const std::vector<std::string> trained = models_trained_by(run, stage.name);
  if (trained.size() > 1 && std::ranges::count(trained, name) == 0) {
    key.fail(
        fmt::format(
            "the stage '{}' trained {}; give this model the name of the one that it is to start "
            "from",
            stage.name,
            fmt::join(trained, " and ")));
  }
  return trained.size() > 1 ? name : trained.front();
}

}  // namespace

StartWeights::StartWeights(ModelSpec& model) : model_(&model) {
  const Address address = parse_address(key());
  run_ = address.run;
  const Database run = RunFolder::read(run_);
  stage_ = find_stage(run, address, key());
  const std::string theirs = model_to_take(run, stage_, model.name, key());
  stored_.emplace(run_, run, stage_, theirs);
  if (const auto difference = difference_in_model(run, theirs, model.choice)) {
    key().fail(
        fmt::format(
            "'{}' differs from the model '{}' that {} trained: {}. Give it that model's options, "
            "which are in {}",
            model.name,
            theirs,
            run_.string(),
            difference->describe(),
            (run_ / "config.toml").string()));
  }
  model.seed = seed_of_model(run, theirs);
  frozen_digest_ = run.fact("contents")[stage_.name][name_of_weights(theirs, model.choice)];
  try {
    digest_ = current_digest();
  } catch (const rd::Error& damage) {
    key().fail(damage.what());
  }
}

std::string StartWeights::current_digest() const {
  return digest_of_values(
      {{"files", recorded_digests_of(RunFolder::checkpoint(run_, stage_))},
       {"seed", std::to_string(model_->seed.value())}});
}

std::string StartWeights::resolved() const {
  return fmt::format("{}:{}:{}", run_.string(), stage_.name, stage_.step);
}

void StartWeights::load(Session& session) const try {
  const Value frozen =
      frozen_digest_.is_null() ? Value() : weights_digest(session.model(*model_).weights(), 0);
  if (frozen != frozen_digest_) {
    key().fail(
        fmt::format(
            "what '{}' loads differs from what the model of {} loaded, as when a hub's branch has "
            "moved; name the revision that it had",
            model_->name,
            run_.string()));
  }
  load_weights(session, *model_, stored_.value());
  if (current_digest() != digest_) {
    key().fail("that checkpoint changed while this run was starting; start it again");
  }
} catch (const rd::Error& error) {
  if (error.status() != RD_FATAL) {
    throw;
  }
  key().fail(error.what());
}

std::optional<Start> start_of(const Stage& stage, std::span<const std::unique_ptr<Stage>> earlier) {
  const Setting* key = stage.table().find("from_stage");
  if (key == nullptr) {
    return std::nullopt;
  }
  std::map<std::string, Start> starts;
  std::vector<std::string> names;
  for (const auto& other : earlier) {
    if (const auto* training = dynamic_cast<const TrainingStage*>(other.get())) {
      starts[names.emplace_back(other->name())] = {training, false};
      starts[names.emplace_back(other->name() + ":best")] = {training, true};
    }
  }
  const Start start = starts.at(key->choice("earlier training stage", names));
  const Validation* validation = start.stage->validation();
  if (start.best && (validation == nullptr || !validation->has_best())) {
    key->fail(
        fmt::format(
            "the stage '{}' has no best checkpoint, since it has no 'validate.best'",
            start.stage->name()));
  }
  const std::vector<const ModelSpec*> trained = start.stage->trained_models();
  const auto has_its_weights = [&](const ModelSpec* model) {
    return std::ranges::count(trained, &model->weights()) > 0 && !model->base_weights;
  };
  if (std::ranges::none_of(stage.models(), has_its_weights)) {
    key->fail(
        fmt::format(
            "the stage '{}' trains '{}', which '{}' does not call",
            start.stage->name(),
            trained.front()->name,
            stage.name()));
  }
  return start;
}

}  // namespace redraft
