// How a run validates between the steps of a training stage.
#include <boost/scope/defer.hpp>

#include "stages/reads.hpp"
#include "stages/run/outline.hpp"
#include "stages/run/run.hpp"

namespace redraft {

namespace {

/// Gives the validations' own run what a summary, a report and an export read of it. Returns how
/// far `stage` has got.
StageRow begin_validation(const Stage& stage, const Database& run, Database& own) {
  const std::vector<StageRow> begun = own.stages();
  if (const StageRow* row = find_named(begun, stage.name())) {
    return *row;
  }
  const Value before = own.fact("outline");
  List stages = before.is_null() ? List() : before["stages"].list();
  stages.resize(begun.size());
  stages.emplace_back(outline(stage));
  Record whole = run.fact("outline").record();
  whole.set("stages", std::move(stages));
  own.set_facts([&] {
    for (const char* name : {"identity", "counts", "left_out", "model_options", "plugins"}) {
      own.set_fact(name, run.fact(name));
    }
    for (const char* name : {"usage", "memory", "nodes"}) {
      own.set_fact(name, Record());
    }
    own.set_fact("outline", whole);
  });
  return {stage.name(), stage.table().value()};
}

}  // namespace

Record Run::validate(const Stage& owner, int64_t step, const Summarise& summarise) {
  const Validation& validation = *validation_of(owner);
  const std::unique_ptr<EvalStage> stage = validation.stage_at(step);
  RunFolder own(folder_->validation(owner.name()));
  const StageRow state = begin_validation(*stage, folder_->database(), own.database());

  Dataset& dataset = stage->dataset();
  dataset.on_fetch([&](const Item& item) {
    const ReadRow read = read_of(dataset, item);
    own.database().note_read(stage->name(), read);
    folder_->database().note_read(validation.stage().name(), read);
  });
  const Record training_times = session_.times.to_record();
  const auto began = NodeTimes::Clock::now();
  const boost::scope::defer_guard return_to_training([&] {
    dataset.on_fetch({});
    note_reads(owner);
    session_.times.continue_from(training_times);
    const NodeTimes::Timer timer(
        session_.times,
        "(validation)",
        owner.trained_models().front()->name,
        dataset.count(),
        began);
  });

  announce(validation.stage());
  stage->run(
      {.session = session_,
       .folder = own,
       .ranks = others_.count(),
       .retry_failed = options_.retry_failed,
       .is_short_of_memory = plan_->shortage(validation.stage())},
      state);
  announce(owner);
  return summarise(own.database(), own.database().stages().back());
}

}  // namespace redraft
