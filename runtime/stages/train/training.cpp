#include "stages/train/training.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "base/console.hpp"
#include "stages/train/trainer.hpp"

namespace redraft {

namespace {

/// After this many steps in a row whose items all fail, or whose gradient is not finite, the fault
/// is not the items'.
constexpr int64_t most_wasted_steps = 10;

std::vector<std::string> with_node_keys(std::vector<std::string> keys) {
  keys.insert(keys.end(), {"optimizer", "reduction", "reduction_length"});
  return keys;
}

std::vector<std::string> with_training_keys(
    std::vector<std::string> keys, const std::vector<std::string>& node_keys) {
  keys.insert(keys.end(), {"train", "steps", "epochs", "batch", "save_every", "keep", "validate"});
  std::ranges::copy(with_node_keys(node_keys), std::back_inserter(keys));
  return keys;
}

/// What stopped the stage may also keep it from saving, and is the failure to report.
void save_if_possible(Checkpointer& checkpointer) {
  try {
    if (checkpointer.has_unsaved_steps()) {
      checkpointer.commit();
    }
  } catch (const std::exception& error) {
    console::warn(fmt::format("the steps since the last checkpoint are lost: {}", error.what()));
  }
}

std::vector<MetricRow> as_curves(const Value& validation) {
  std::vector<MetricRow> rows;
  for (const auto& [name, figure] : validation["metrics"].record()) {
    if (!figure["mean"].is_null()) {
      rows.push_back({.name = "validation/" + name, .mean = figure["mean"].number()});
    }
  }
  return rows;
}

void note_learning_rates(
    TrainingStep& step, std::span<const TrainedWeights> weights, int64_t steps) {
  for (const auto& [model, optimizer] : weights) {
    const std::string suffix = weights.size() > 1 ? "/" + model->name : "";
    step.note("learning_rate" + suffix, optimizer.learning_rate(step.index, steps));
  }
}

/// Ends a stage that has learnt nothing for too many steps in a row.
class Watchdog {
 public:
  explicit Watchdog(std::string stage) : stage_(std::move(stage)) {}

  void check(const TrainingStep& step) {
    const bool all_failed = step.scores.front().n == 0 && !step.failed_items.empty();
    failed_steps_ = all_failed ? failed_steps_ + 1 : 0;
    if (failed_steps_ == most_wasted_steps) {
      throw rd::Error(
          RD_FATAL,
          fmt::format(
              "every item of the stage '{}' has failed for {} steps, the last with: {}",
              stage_,
              failed_steps_,
              step.failed_items.back().details["failure"]["message"].text()));
    }
    if (step.changed_weights) {
      diverged_steps_ = step.dropped_gradient ? diverged_steps_ + 1 : 0;
    }
    if (diverged_steps_ == most_wasted_steps) {
      throw rd::Error(
          RD_FATAL,
          fmt::format(
              "the stage '{}' has had a gradient that is not finite in {} steps in a row; lower "
              "its learning rate, or the scale of any rewards",
              stage_,
              diverged_steps_));
    }
  }

 private:
  std::string stage_;
  int64_t failed_steps_ = 0;
  int64_t diverged_steps_ = 0;
};

}  // namespace

ItemRow failed_row(int64_t position, const std::string& id, const Failure& failure) {
  return {position, id, status_name(failure.status), {{"failure", to_record(failure)}}};
}

void TrainingStep::note_failure(int64_t position, const std::string& id, const Failure& failure) {
  failed_items.emplace_back(failed_row(position, id, failure)).details.set("step", index);
}

void TrainingStep::note(const std::string& diagnostic, double value) {
  diagnostics.push_back({index, "train/" + diagnostic, value});
}

Policy timed_policy(Session& session, const ModelSpec& model, const char* label) {
  Instance& weights = session.model(model).weights();
  return Policy(weights, [&, label](size_t items, NodeTimes::Clock::time_point began) {
    const NodeTimes::Timer timer(session.times, label, weights.name(), items, began);
  });
}

TrainingStage::TrainingStage(
    const Setting& table,
    const StageScope& scope,
    std::vector<std::string> keys,
    const std::vector<std::string>& node_keys)
    : Stage(table, scope, with_training_keys(std::move(keys), node_keys)),
      trained_parts_(
          table,
          with_node_keys(node_keys),
          [this](const Setting& path) -> const Node& { return node_at(path); }),
      batch_(table.integer_or("batch", 8, 1, 1'000'000)),
      steps_(table.integer_or("steps", 0)),
      epochs_(table.real_or("epochs", 1, 1e-6, 1e6)),
      saving_{.every = table.integer_or("save_every", 0), .keep = table.integer_or("keep", 1)} {
  if (steps_ > 0 && table.find("epochs") != nullptr) {
    table.at("epochs").fail("give either 'steps' or 'epochs', not both");
  }
  if (steps_ == 0 && sources().size() > 1) {
    table.at("data").fail(
        "a mix draws from its data sets by weight, whatever their sizes, so it has no epochs; give "
        "the stage 'steps', and `redraft check` shows the passes over each set");
  }
  if (table.find("validate") != nullptr) {
    validation_ = std::make_unique<Validation>(*this, trained_parts_, scope);
    saving_.validate_every = validation_->every();
  }
}

std::vector<const ModelSpec*> TrainingStage::trained_models() const {
  std::vector<const ModelSpec*> models;
  std::ranges::transform(
      trained_parts_.weights, std::back_inserter(models), &TrainedWeights::model);
  return models;
}

Validation* validation_of(const Stage& stage) {
  const auto* training = dynamic_cast<const TrainingStage*>(&stage);
  return training != nullptr ? training->validation() : nullptr;
}

std::vector<Stage::Source> sources_with_validation(const Stage& stage) {
  std::vector<Stage::Source> sources = stage.sources();
  if (const Validation* validation = validation_of(stage)) {
    sources.push_back(validation->stage().sources().front());
  }
  return sources;
}

std::string TrainingStage::describe_training(const std::string& method) const {
  const std::string length =
      steps_ > 0 ? fmt::format("{} steps", steps_) : fmt::format("{} epoch(s) in steps", epochs_);
  return fmt::format(
      "trains {}, {} of {}{}{}",
      fmt::join(trained_parts_.nodes | std::views::transform(&TrainedNode::path), " and "),
      length,
      batch_,
      method,
      validation_ ? "; " + validation_->describe() : "");
}

void TrainingStage::add_update(std::vector<Phase>& phases, size_t node, Workload turns) const {
  const TrainedNode& trained = trained_parts_.nodes[node];
  if (first_on_device(*trained.node) != nullptr) {
    turns.training = true;
    turns.keeps_reference = needs_reference(trained.weights);
    phases.push_back({&trained.model(), trained.path(), turns, sampling(node)});
  }
}

double TrainingStage::update(TrainingStep& step, size_t weights, double divisor, double lag) const {
  step.context.team.all_gather({});  // A rank's failure so far leaves the weights fit to be saved.
  step.changed_weights = true;
  rd_update update =
      trained_parts_.weights[weights].optimizer.update(step.index, steps(), 1 / divisor);
  update.lag = lag;
  const double norm = step.policies[weights].step(update);
  if (!std::isfinite(norm)) {
    step.dropped_gradient = true;
  }
  if (!std::isfinite(norm) && step.context.team.rank() == 0) {
    console::warn(
        fmt::format(
            "{}: the gradient of step {} is not finite, so it was not applied",
            name(),
            step.index + 1));
  }
  return norm;
}

/// A validation follows a checkpoint, so that one which a kill cuts short goes on with its weights.
void TrainingStage::close_step(
    const StageContext& context,
    Trainer& trainer,
    Checkpointer& checkpointer,
    TensorBoardLog& tensorboard) const {
  const int64_t step = checkpointer.state().step;
  const bool is_last = step >= steps();
  if (!validation_ || (!is_last && step % validation_->every() != 0)) {
    if (is_last || checkpointer.is_due()) {
      checkpointer.commit(is_last);
    }
    return;
  }
  TrainingNotes& notes = checkpointer.notes();
  if (notes.validation.empty() || notes.validation.back()["step"] != Value(step)) {
    checkpointer.commit();
    if (step % validation_->every() != 0) {
      notes.begin_closing_validation();
    }
    trainer.pause_for([&] { validation_->record(step, context.validate(step), notes); });
    tensorboard.add_to_step(step, as_curves(notes.validation.back()));
    watch_for_divergence(context.folder.database(), checkpointer.state(), *validation_, notes);
  }
  notes.stopped_early = !is_last && validation_->has_stalled(step, notes);
  if (notes.stopped_early) {
    console::info(
        fmt::format(
            "{}: stopping at step {}, since none has been better than step {}",
            name(),
            step,
            notes.best_step.value_or(0)));
  }
  checkpointer.commit(is_last || notes.stopped_early);
}

void TrainingStage::run(const StageContext& context, StageRow state) {
  std::vector<Policy> policies;
  for (const ModelSpec* model : trained_models()) {
    context.session.engine.forget(*model);
    policies.emplace_back(context.session.model(*model).weights());
    if (state.step == 0) {
      policies.back().begin(needs_reference(policies.size() - 1));
    }
  }
  Checkpointer checkpointer(context.folder, policies, std::move(state), saving_);
  if (!checkpointer.state().done) {
    take_steps(context, checkpointer);
  }
  for (Policy& policy : policies) {
    policy.begin(false);  // Frees the gradients, the optimiser's state and the reference.
  }
}

void TrainingStage::take_steps(const StageContext& context, Checkpointer& checkpointer) {
  TensorBoardLog tensorboard(context.folder.path() / "tensorboard" / name());
  Progress progress(name(), "steps", steps(), 0.9);
  progress.skip(checkpointer.state().step);
  Trainer trainer(*this, context, checkpointer.state());
  checkpointer.save_more = std::bind_front(&Trainer::save_pending, &trainer);
  StepTimes times(context.session.times);
  if (checkpointer.state().step > 0) {
    close_step(context, trainer, checkpointer, tensorboard);
  }

  Watchdog watchdog(name());
  while (!checkpointer.state().done) {
    TrainingStep step = trainer.begin_step(checkpointer.state().step);
    try {
      trainer.take(step);
    } catch (const rd::Error&) {
      if (!step.changed_weights) {
        save_if_possible(checkpointer);
      }
      throw;
    }
    watchdog.check(step);
    review(step);
    for (const auto& [node, replies] : step.replies) {
      watch_for_collapse(name(), node, step.index + 1, replies, checkpointer.notes());
    }
    step.note("dropped_gradients", step.dropped_gradient ? 1 : 0);
    note_learning_rates(step, trained_parts_.weights, steps());
    for (const MetricRow& score : step.scores) {
      if (score.n > 0) {
        progress.note_figure(score.name, score.mean);
      }
    }
    std::ranges::for_each(
        step.failed_items, [&](const ItemRow& row) { progress.note_failure(row); });
    step.scores.insert(step.scores.end(), step.diagnostics.begin(), step.diagnostics.end());
    std::ranges::move(
        times.lap(step.index, checkpointer.seconds_saving()), std::back_inserter(step.scores));
    tensorboard.add(step.scores);
    const TrainingRows rows{step.failed_items, step.scores, step.kept_groups};
    checkpointer.advance(trainer.drawn(), rows);
    close_step(context, trainer, checkpointer, tensorboard);
    progress.show(step.index + 1);
  }
}

}  // namespace redraft
