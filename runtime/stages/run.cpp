#include "stages/run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "config/toml.hpp"
#include "plugins/console.hpp"
#include "stages/outline.hpp"
#include "stages/resume.hpp"
#include "values/digest.hpp"
#include "values/json.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

/// The same command resumes its run, and any other gets a folder of its own.
fs::path default_folder(const Experiment& experiment, const Value& identity) {
  const std::string hash =
      digest(to_json(List{identity, experiment.settings.at("stages").value()}));
  const std::string stem = fs::path(experiment.settings.where.source).stem();
  return fs::path("runs") / fmt::format("{}-{}", stem, hash.substr(0, 8));
}

/// By stage, the model whose weights its checkpoints hold.
Record trained_models(const Experiment& experiment) {
  Record trained;
  for (const auto& stage : experiment.stages) {
    if (const ModelSpec* model = stage->trained_model()) {
      trained.set(stage->name(), model->name);
    }
  }
  return trained;
}

/// What each model that a stage calls is, out of the experiment's identity.
Record model_options(const Experiment& experiment, const Record& identity) {
  Record options;
  for (const auto& stage : experiment.stages) {
    for (const ModelSpec* model : stage->models()) {
      for (const std::string& name : {model->weights().name, model->name}) {
        options.set(name, identity["models"][name]);
      }
    }
  }
  return options;
}

/// By data set, the ids of the items that its source left out.
Record left_out_items(const Experiment& experiment) {
  Record left_out;
  for (const Dataset& dataset : experiment.datasets) {
    if (const Value& ids = dataset.left_out(); ids.kind() == RD_LIST && !ids.list().empty()) {
      left_out.set(dataset.name, ids);
    }
  }
  return left_out;
}

/// `now`, where a plugin that has changed lists what it was under `earlier`.
Record with_history(Record now, const Value& before) {
  for (const auto& [name, was] : before.is_null() ? Record() : before.record()) {
    if (now[name].is_null() || now[name]["digest"] == was["digest"]) {
      now.set(name, was);
      continue;
    }
    console::warn(
        fmt::format(
            "the files in the folder of the plugin '{}' have changed since this run last ran "
            "(version {}, now {}); what the run has stored is kept",
            name,
            was["version"].text(),
            now[name]["version"].text()));
    List earlier = was["earlier"].is_null() ? List() : was["earlier"].list();
    earlier.emplace_back(Record{{"version", was["version"]}, {"digest", was["digest"]}});
    Record entry = now[name].record();
    entry.set("earlier", std::move(earlier));
    now.set(name, std::move(entry));
  }
  return now;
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

bool reads_generated_data(const Stage& stage) {
  return std::ranges::any_of(stage.sources(), &Dataset::is_generated, &Stage::Source::dataset);
}

}  // namespace

Run::Run(Experiment& experiment, const RunOptions& options)
    : experiment_(experiment),
      options_(options),
      session_{
          experiment.seed,
          experiment.threads,
          options.retry_failed,
          options.watch,
          {experiment.seed, experiment.threads}},
      others_(options.job, experiment) {
  if (experiment.stages.empty()) {
    experiment.settings.fail("there is nothing to run: the config needs a [[stages]] table");
  }
  const Record plugins = experiment.plugins();  // Before any of their code runs.
  enforce_budgets(experiment.budgets);
  prepare();

  Record identity = current_identity();
  const fs::path path = options.out.value_or(default_folder(experiment, identity));
  if (fs::exists(path / RunFolder::database_name)) {
    folder_.emplace(path);
    if (keep_defaults()) {
      prepare();
      identity = current_identity();
    }
    check_resumable(identity);
  }

  for (const auto& stage : experiment.stages) {
    announce(*stage);
    stage->load(session_);
    others_.load(*stage, session_.models);
  }
  for (size_t i = begun_.size(); i < experiment.stages.size(); ++i) {
    if (!reads_generated_data(*experiment.stages[i])) {
      announce(*experiment.stages[i]);
      screen(*experiment.stages[i], session_);
    }
  }

  if (!folder_) {
    folder_.emplace(path);
    check_resumable(identity);
  }
  record_workers();
  const Value earlier_plugins = begun_.empty() ? Value() : folder_->database().fact("plugins");
  folder_->database().set_fact("plugins", with_history(plugins, earlier_plugins));
  folder_->database().set_fact("identity", identity);
  folder_->database().set_fact("defaults", experiment.defaults());
  folder_->database().set_fact("model_options", model_options(experiment, identity));
  folder_->database().set_fact("trained", trained_models(experiment));
  folder_->database().set_fact("left_out", left_out_items(experiment));
  memory_.emplace(folder_->database(), plan_->devices());
  folder_->database().set_fact("outline", outline(experiment));
  session_.models.usage().open(path / "usage.jsonl");
  write_whole(path / "config.toml", to_toml(experiment.resolved()));
  console::info(
      fmt::format(
          "{} {}{}",
          begun_.empty() ? "Running in" : "Resuming",
          path.string(),
          others_.count() > 1 ? fmt::format(" on {} ranks", others_.count()) : ""));
}

/// Plans the memory and opens the data.
void Run::prepare() {
  const MemoryPlan& plan = plan_.emplace(experiment_);
  for (const Device device : plan.devices()) {
    if (const std::optional<UsageError> misfit = plan.misfit(device)) {
      throw UsageError(*misfit);
    }
  }
  for (const auto& stage : experiment_.stages) {
    for (const Stage::Source& source : stage->sources()) {
      if (!source.dataset->is_generated()) {
        source.dataset->open(options_.limit, experiment_.threads);
      }
    }
    stage->check();  // Again, now that the data's fields are known.
    stage->warn_of_unseen_pictures();
    stage->warn_of_bypassed_nodes();
  }
}

Record Run::current_identity() const {
  Record identity = experiment_.identity();
  identity.set("--limit", options_.limit ? Value(*options_.limit) : Value());
  return identity;
}

/// Goes back to the defaults that the run began with. False if none has changed.
bool Run::keep_defaults() {
  const Record changed =
      folder_->database().stages().empty() ? Record() : changed_defaults(experiment_, *folder_);
  if (changed.empty()) {
    return false;
  }
  for (const auto& [use, defaults] : changed) {
    console::info(
        fmt::format(
            "{} keeps the defaults that this run began with: {}",
            use,
            fmt::join(defaults.record() | std::views::keys, ", ")));
  }
  experiment_.set_defaults(changed);
  others_.set_defaults(changed);
  return true;
}

void Run::announce(const Stage& stage) {
  plan_->announce(stage);
  others_.announce(stage);
}

void Run::record_workers() {
  Database& database = folder_->database();
  const auto record = [&](const char* name, int count, std::string_view subject) {
    const Value before = database.fact(name);
    if (!begun_.empty() && (before.is_null() ? 1 : before.integer()) != count) {
      console::warn(
          fmt::format(
              "{} has changed, so results may differ from an unbroken run's by rounding", subject));
    }
    database.set_fact(name, count);
  };
  record("threads", experiment_.threads, "'threads'");
  record("ranks", others_.count(), "the number of ranks");
}

void Run::check_resumable(const Value& identity) {
  const Database& database = folder_->database();
  begun_ = database.stages();
  if (const auto difference =
          obstacle_to_resuming(experiment_, begun_, database.fact("identity"), identity)) {
    throw UsageError(
        {folder_->path()},
        fmt::format(
            "this run began with another config: {}. Change that back to resume it, or use another "
            "--out",
            *difference));
  }
}

/// The checks that other data has before the run begins.
void Run::open_generated_data(Stage& stage, bool is_begun) {
  for (const auto& [dataset, weight] : stage.sources()) {
    if (dataset->is_generated()) {
      dataset->open(folder_->data(dataset->name), options_.limit, experiment_.threads);
    }
  }
  stage.check();
  if (!is_begun) {
    screen(stage, session_);
  }
}

/// More rows would move those that a later stage has already stored by position, or trained on.
bool Run::may_retry(size_t index) {
  const std::string& name = experiment_.stages[index]->name();
  const auto is_its_data = [&](const Stage::Source& source) {
    return source.dataset->is_generated() && source.dataset->name == name;
  };
  for (size_t later = index + 1; later < begun_.size(); ++later) {
    if (std::ranges::any_of(experiment_.stages[later]->sources(), is_its_data)) {
      console::warn(
          fmt::format(
              "{}: no item is tried again, since the stage '{}' has used its rows; use another "
              "--out for that",
              name,
              begun_[later].name));
      return false;
    }
  }
  return true;
}

void Run::execute(const std::function<void()>& after_stage) {
  for (size_t i = 0; i < experiment_.stages.size(); ++i) {
    Stage& stage = *experiment_.stages[i];
    announce(stage);
    running_ = &stage;
    session_.models.times().continue_from(folder_->database().fact("nodes")[stage.name()]);
    if (reads_generated_data(stage)) {
      open_generated_data(stage, i < begun_.size());
    }
    session_.retry_failed = options_.retry_failed && may_retry(i);
    stage.run(
        session_,
        *folder_,
        i < begun_.size() ? begun_[i] : StageRow{stage.name(), stage_identity(stage)});
    after_stage();
  }
}

void Run::record_totals() {
  memory_->store();
  record_times();
  UsageLog& log = session_.models.usage();
  log.flush();
  Record models;
  for (const auto& [name, usage] : log.totals()) {
    Record totals = usage.to_record();
    const ModelSpec* model = find_named(experiment_.models, name);
    if (usage.cost == 0 && (model == nullptr || !model->price.is_set())) {
      totals.set("cost", {});
    }
    totals.set("remote", model != nullptr && model->component().remote);
    models.set(name, std::move(totals));
  }
  folder_->database().set_fact("usage", models);
}

void Run::record_times() {
  if (running_ != nullptr) {
    const Value earlier = folder_->database().fact("nodes");
    Record stages = earlier.is_null() ? Record() : earlier.record();
    stages.set(running_->name(), session_.models.times().to_record());
    folder_->database().set_fact("nodes", stages);
  }
}

}  // namespace redraft
