#include "stages/run/run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/scope/defer.hpp>
#include <ranges>

#include "base/console.hpp"
#include "config/toml.hpp"
#include "stages/eval/inference.hpp"
#include "stages/reads.hpp"
#include "stages/run/changed_items.hpp"
#include "stages/run/continuing.hpp"
#include "stages/run/preflight.hpp"
#include "stages/run/resume.hpp"
#include "stages/run/run_path.hpp"
#include "stages/train/trained_weights.hpp"
#include "stages/unseen.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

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
  return std::ranges::any_of(
      sources_with_validation(stage), &Dataset::is_generated, &Stage::Source::dataset);
}

}  // namespace

Run::Run(Engine& engine, Experiment& experiment, const RunOptions& options)
    : experiment_(experiment),
      options_(options),
      session_(engine, experiment.seed, experiment.threads),
      others_(options.job, experiment, options.limit) {
  experiment.ranks = others_.count();
  const Record plugins = experiment.plugins();  // Before any of their code runs.
  engine.set_budgets(experiment.budgets);
  prepare();

  Record identity = current_identity();
  contents_.emplace(experiment);
  const fs::path path = run_path(experiment, identity, *contents_, options.out, options.fresh);
  if (fs::exists(path / RunFolder::database_name)) {
    folder_.emplace(path);
    if (keep_defaults()) {
      prepare();
      identity = current_identity();
      contents_.emplace(experiment);
    }
    check_resumable(identity);
    revise_items(experiment, begun_, *folder_);
    read_begun();
  }
  set_conventions();

  load_models();
  for (size_t i = continued_.value_or(begun_.size()); i < experiment.stages.size(); ++i) {
    if (!reads_generated_data(*experiment.stages[i])) {
      announce(*experiment.stages[i]);
      screen(*experiment.stages[i], session_);
    }
  }

  if (!folder_) {
    folder_.emplace(path);
    check_resumable(identity);
  }
  check_contents();
  for (const Dataset& dataset : experiment.datasets) {
    if (dataset.is_generated()) {
      folder_->check_place(dataset.name, folder_->data(dataset.name));
    }
  }
  for (const auto& stage : experiment.stages) {
    if (validation_of(*stage) != nullptr) {
      folder_->check_place(stage->name(), folder_->validation(stage->name()));
    }
  }
  if (continued_) {
    continue_stage(experiment, *continued_, *folder_);
    read_begun();
  }
  Database& database = folder_->database();
  database.set_facts([&] { store_facts(database, experiment, identity, plugins, *contents_); });
  memory_.emplace(database, plan_->devices());
  session_.usage.open(path / "usage.jsonl");
  if (std::ranges::count(experiment.models, Caching::own_run, &ModelSpec::caching) > 0) {
    session_.own_cache.emplace(path, CallCache::Access::sole);
  }
  // A user may edit the run's own config, and resume with that.
  if (std::error_code absent;
      !fs::equivalent(experiment.settings.where.source, path / "config.toml", absent) ||
      is_replaceable(path / "config.toml", OwnFiles(path).is_ours("config.toml"))) {
    write_whole(path / "config.toml", to_toml(experiment.resolved()));
  }
  console::info(
      fmt::format(
          "{} {}{}",
          begun_.empty() ? "Running in" : "Resuming",
          path.string(),
          others_.count() > 1 ? fmt::format(" on {} ranks", others_.count()) : ""));
}

void Run::load_models() {
  for (const Stage* stage : experiment_.with_validations()) {
    for (const ModelSpec* model : stage->models()) {
      if (model->weights().shared_bytes > 0) {  // It falls asleep, and leaves room for the others.
        session_.load(model->weights());
      }
    }
  }
  for (Stage* stage : experiment_.with_validations()) {
    announce(*stage);
    stage->load(session_);
    others_.load(*stage, session_);
    contents_->add_weights(*stage, session_);
  }
  experiment_.load_start_weights(session_);
}

/// The stages after one that is continued count as not begun.
void Run::read_begun() {
  begun_ = folder_->database().stages();
  begun_.resize(continued_ ? *continued_ + 1 : begun_.size());
}

/// A run that release 0.1.0 began keeps its seeds, the cache that holds its replies, and the nodes
/// that its begun stages test.
void Run::set_conventions() {
  if (!begun_.empty() && folder_->database().fact("seeds").is_null()) {
    for (ModelSpec& model : experiment_.models) {
      model.caching = model.caching == Caching::own_run ? Caching::all_runs : model.caching;
    }
    for (size_t i = 0; i < begun_.size(); ++i) {
      experiment_.stages[i]->test_no_evident_model();
    }
    return;
  }
  std::map<std::pair<std::string, std::string>, int64_t> repeats;
  for (const auto& stage : experiment_.stages) {
    if (auto* inference = dynamic_cast<InferenceStage*>(stage.get())) {
      inference->seed_by_key(repeats[{stage->graph().name, inference->dataset().name}]++);
    } else if (Validation* validation = validation_of(*stage)) {
      // It samples as the next eval stage will, and leaves that one's seeds as they are.
      const EvalStage& eval = validation->stage();
      validation->seed_by_key(repeats[{eval.graph().name, eval.dataset().name}]);
    }
  }
}

/// Plans the memory and opens the data.
void Run::prepare() {
  preflight(experiment_, plan_.emplace(experiment_), options_.limit);
  for (const Stage* stage : experiment_.with_validations()) {
    warn_of_bypassed_nodes(*stage);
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

void Run::check_resumable(const Value& identity) {
  const Database& database = folder_->database();
  continued_ = stage_to_continue(experiment_, database);
  read_begun();
  if (const auto difference = obstacle_to_resuming(experiment_, database, identity)) {
    refuse_to_resume(*folder_, "this run began with another config: " + *difference);
  }
  refuse_other_schedules(experiment_, database, folder_->path());
  for (size_t i = 0; i < begun_.size(); ++i) {
    Stage& stage = *experiment_.stages[i];
    const auto is_at_hand = [&](const Stage::Source& source) {
      return !source.dataset->is_generated() || exists(folder_->data(source.dataset->name));
    };
    if (reads_generated_data(stage) &&
        std::ranges::all_of(sources_with_validation(stage), is_at_hand)) {
      open_generated_data(stage, true);
    }
  }
  check_contents();
}

void Run::check_contents() {
  if (const auto change = contents_->change_since(folder_->database())) {
    refuse_to_resume(*folder_, *change);
  }
}

/// The checks that other data has before the run begins.
void Run::open_generated_data(Stage& stage, bool is_begun) {
  for (const auto& [dataset, weight] : sources_with_validation(stage)) {
    if (dataset->is_generated()) {
      dataset->open(folder_->data(dataset->name), options_.limit, experiment_.threads);
    }
  }
  contents_->add_data(stage);
  stage.check();
  if (const Validation* validation = validation_of(stage)) {
    contents_->add_data(validation->stage());
    validation->stage().Stage::check();
  }
  if (!is_begun) {
    screen(stage, session_);
  }
}

/// More rows would move those that a later stage has already stored by position, or trained on.
bool Run::may_retry(size_t index) {
  const StageRow* reader = later_reader(experiment_, begun_, index);
  if (reader != nullptr) {
    console::warn(
        fmt::format(
            "{}: no item is tried again, since the stage '{}' has used its rows; use another "
            "--out for that",
            experiment_.stages[index]->name(),
            reader->name));
  }
  return reader == nullptr;
}

void Run::run_stage(size_t index, const Summarise& summarise) {
  Stage& stage = *experiment_.stages[index];
  Database& database = folder_->database();
  announce(stage);
  note_times();
  running_ = &stage;
  session_.times.continue_from(times_[stage.name()]);
  if (reads_generated_data(stage)) {
    open_generated_data(stage, index < begun_.size());
    check_contents();
    contents_->store(database);
    store_counts(database, experiment_);
  }
  const StageContext context{
      .session = session_,
      .folder = *folder_,
      .ranks = others_.count(),
      .retry_failed = options_.retry_failed && may_retry(index),
      .watch = options_.watch,
      .is_short_of_memory = plan_->shortage(stage),
      .validate = [&](int64_t step) { return validate(stage, step, summarise); },
      .form_team = [&] { return others_.form_team(stage, *folder_); }};

  note_reads(stage);
  const boost::scope::defer_guard stop_listening([&] {
    std::ranges::for_each(
        stage.sources(), [](const auto& source) { source.dataset->on_fetch({}); });
  });
  const auto earlier = std::span(experiment_.stages).first(index);
  const std::optional<Start> start = start_of(stage, earlier);
  const auto borrowed = start ? start->stage->trained_models() : std::vector<const ModelSpec*>();
  for (const ModelSpec* model : borrowed) {
    load_checkpoint(*start->stage, *model, start->best);
  }
  stage.run(
      context,
      index < begun_.size() ? begun_[index] : StageRow{stage.name(), stage.table().value()});
  for (const ModelSpec* model : borrowed) {
    const auto trains_it = [&](const Stage& one) {
      return std::ranges::count(one.trained_models(), model) > 0;
    };
    if (!trains_it(stage)) {
      const auto latest = std::ranges::find_if(
          earlier | std::views::reverse, [&](const auto& one) { return trains_it(*one); });
      load_checkpoint(**latest, *model, false);
    }
  }
}

void Run::note_reads(const Stage& stage) {
  for (const auto& [dataset, weight] : stage.sources()) {
    dataset->on_fetch([this, &stage, dataset](const Item& item) {
      if (!item.stamp.empty() || !stage.trains()) {
        folder_->database().note_read(stage.name(), read_of(*dataset, item));
      }
    });
  }
}

/// Of a training stage that has ended.
void Run::load_checkpoint(const Stage& stage, const ModelSpec& model, bool best) {
  const std::vector<StageRow> stages = folder_->database().stages();
  StageRow row = *find_named(stages, stage.name());
  if (best) {
    row.step = find_checkpoint(folder_->database(), row, "best", stage.table().where);
  }
  load_weights(session_, model, {folder_->path(), folder_->database(), row, model.name});
}

void Run::execute(const std::function<void()>& after_stage, const Summarise& summarise) {
  for (size_t i = 0; i < experiment_.stages.size(); ++i) {
    run_stage(i, summarise);
    after_stage();
  }
}

void Run::drop_own_replies() {
  if (std::optional<CallCache>& cache = session_.own_cache) {
    cache.reset();
    fs::remove(folder_->path() / CallCache::file_name);
  }
}

void Run::record_totals() {
  note_times();
  session_.usage.flush();
  const Record models = usage_by_model(session_.usage, experiment_.models);
  Database& database = folder_->database();
  database.set_facts([&] {
    memory_->store();
    database.set_fact("nodes", times_);
    database.set_fact("usage", models);
  });
}

void Run::note_times() {
  if (running_ != nullptr) {
    times_.set(running_->name(), session_.times.to_record());
  } else if (const Value earlier = folder_->database().fact("nodes"); !earlier.is_null()) {
    times_ = earlier.record();
  }
}

}  // namespace redraft
