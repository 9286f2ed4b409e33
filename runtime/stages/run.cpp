#include "stages/run.hpp"

#include <fmt/format.h>

#include "config/toml.hpp"
#include "plugins/console.hpp"
#include "values/digest.hpp"
#include "values/json.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

/// Says where two configs first differ; nothing when they agree. The order of keys is no matter.
std::optional<std::string> first_difference(
    const Value& before, const Value& now, const std::string& path) {
  if (before.kind() != RD_RECORD || now.kind() != RD_RECORD) {
    const auto show = [](const Value& value) {
      return value.is_null() ? "not set" : to_json(value);
    };
    if (to_json(before) == to_json(now)) {
      return std::nullopt;
    }
    return fmt::format("{} was {}, and is now {}", path, show(before), show(now));
  }
  for (const Value* side : {&before, &now}) {
    for (const auto& [key, ignored] : side->record()) {
      const std::string inner = path.empty() ? key : fmt::format("{}.{}", path, key);
      if (auto difference = first_difference(before[key], now[key], inner)) {
        return difference;
      }
    }
  }
  return std::nullopt;
}

/// What `now` says of the data sets, models and graphs that were there `before`. No begun stage can
/// have used the others.
Value without_additions(const Value& before, const Value& now) {
  Record kept = now.record();
  for (const char* section : {"data", "models", "graphs"}) {
    Record known;
    for (const auto& [name, ignored] : before[section].record()) {
      known.set(name, now[section][name]);
    }
    kept.set(section, std::move(known));
  }
  return kept;
}

/// What a stage's results depend on.
Value stage_identity(const Stage& stage) {
  Record settings = stage.table().value().record();
  settings.set("save_every", {});
  return settings;
}

/// The same command resumes its run, and any other gets a folder of its own.
fs::path default_folder(const Experiment& experiment, const Value& identity) {
  const std::string hash =
      digest(to_json(List{identity, experiment.settings.at("stages").value()}));
  const std::string stem = fs::path(experiment.settings.where.source).stem();
  return fs::path("runs") / fmt::format("{}-{}", stem, hash.substr(0, 8));
}

/// No work has begun, so what would end the stage later is still the config's fault.
void screen(Stage& stage, Session& session) {
  try {
    stage.screen(session);
  } catch (const rd::Error& error) {
    if (error.status() != RD_FATAL) {
      throw;
    }
    stage.table().fail(fmt::format("the stage '{}' cannot run: {}", stage.name(), error.what()));
  }
}

}  // namespace

Run::Run(Experiment& experiment, const RunOptions& options)
    : experiment_(experiment),
      session_{
          experiment.seed,
          experiment.threads,
          options.retry_failed,
          {experiment.seed, experiment.threads}} {
  if (experiment.cpu_budget) {
    host_ledger().set_budget(*experiment.cpu_budget);
  }
  for (const auto& stage : experiment.stages) {
    for (const Stage::Source& source : stage->sources()) {
      source.dataset->open(options.limit, experiment.threads);
    }
    stage->check();  // Again, now that the data's fields are known.
    stage->warn_of_unseen_pictures();
  }

  Record identity = experiment.identity();
  identity.set("--limit", options.limit ? Value(*options.limit) : Value());
  const fs::path path = options.out.value_or(default_folder(experiment, identity));
  if (fs::exists(path / RunFolder::database_name)) {
    folder_.emplace(path);
    check_resumable(identity);
  }

  for (const auto& stage : experiment.stages) {
    stage->load(session_);
  }
  for (size_t i = begun_.size(); i < experiment.stages.size(); ++i) {
    screen(*experiment.stages[i], session_);
  }

  if (!folder_) {
    folder_.emplace(path);
    check_resumable(identity);
  }
  if (!begun_.empty() && folder_->database().fact("threads") != Value(experiment.threads)) {
    console::warn(
        "'threads' has changed, so results may differ from an unbroken run's by rounding");
  }
  folder_->database().set_fact("threads", experiment.threads);
  folder_->database().set_fact("identity", identity);
  write_whole(path / "config.toml", to_toml(experiment.resolved()));
  console::info(fmt::format("{} {}", begun_.empty() ? "Running in" : "Resuming", path.string()));
}

/// Stages that have stored nothing yet may change freely.
void Run::check_resumable(const Value& identity) {
  begun_ = folder_->database().stages();
  if (begun_.empty()) {
    return;
  }
  const Value before = folder_->database().fact("identity");
  auto difference = first_difference(before, without_additions(before, identity), "");
  for (size_t i = 0; i < begun_.size() && !difference; ++i) {
    const std::string& name = begun_[i].name;
    if (i < experiment_.stages.size() && experiment_.stages[i]->name() == name) {
      const Value now = stage_identity(*experiment_.stages[i]);
      difference = first_difference(begun_[i].settings, now, "stages." + name);
    } else {
      difference = fmt::format("stage {} was '{}'", i + 1, name);
    }
  }
  if (difference) {
    throw UsageError(
        {folder_->path()},
        fmt::format(
            "this run began with another config: {}. Change that back to resume it, or use another "
            "--out",
            *difference));
  }
}

void Run::execute(const std::function<void()>& after_stage) {
  for (size_t i = 0; i < experiment_.stages.size(); ++i) {
    Stage& stage = *experiment_.stages[i];
    stage.run(
        session_,
        *folder_,
        i < begun_.size() ? begun_[i] : StageRow{stage.name(), stage_identity(stage)});
    after_stage();
  }
}

void Run::record_memory() {
  const Value earlier = folder_->database().fact("memory")["cpu"];
  const auto highest = [](const Value& before, const Tally& now) {
    return std::max(before.is_null() ? 0 : before.integer(), static_cast<int64_t>(now.peak()));
  };
  Record models;
  for (const Account* account : host_ledger().accounts()) {
    if (const int64_t peak = highest(earlier["models"][account->name], account->bytes); peak > 0) {
      models.set(account->name, peak);
    }
  }
  const Record cpu{
      {"budget", host_ledger().budget()},
      {"peak", highest(earlier["peak"], host_ledger().total())},
      {"swaps", 0},
      {"models", std::move(models)}};
  folder_->database().set_fact("memory", Record{{"cpu", cpu}});
}

}  // namespace redraft
