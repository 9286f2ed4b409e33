#include "stages/train/trainer.hpp"

#include <boost/scope/defer.hpp>

#include "stages/reads.hpp"

namespace redraft {

Trainer::Trainer(TrainingStage& stage, RankContext context, int64_t drawn)
    : stage_(stage),
      context_(std::move(context)),
      order_(stage.data_order(context_.session.seed, drawn)),
      ahead_(context_.session) {
  for (const ModelSpec* model : stage.trained_models()) {
    policies_.push_back(timed_policy(context_.session, *model, "(training)"));
  }
}

Trainer::Trainer(TrainingStage& stage, const StageContext& context, const StageRow& state)
    : Trainer(
          stage,
          {context.session,
           context.form_team ? context.form_team() : ranks::Team(),
           context.is_short_of_memory,
           &context.folder,
           context.ranks},
          state.drawn) {
  const Value checkpoint = state.step > 0
                               ? Value(RunFolder::checkpoint(context.folder.path(), state).string())
                               : Value();
  broadcast(
      "open", {{"stage", stage.name()}, {"drawn", state.drawn}, {"checkpoint", checkpoint}}, [&] {
        open(checkpoint);
        return Record();
      });
}

Trainer::Trainer(TrainingStage& stage, RankContext context, const Record& request)
    : Trainer(stage, std::move(context), request["drawn"].integer()) {
  reported_times_ = context_.session.times.to_record();
  reported_usage_ = context_.session.usage.totals();
  for (const auto& [dataset, weight] : stage.sources()) {
    dataset->on_fetch([this, dataset](const Item& item) {
      if (!item.stamp.empty()) {
        const auto [data, position, key, stamp, digest] = read_of(*dataset, item);
        reads_.emplace_back(List{data, position, key, stamp, digest});
      }
    });
  }
  open(request["checkpoint"]);
}

void Trainer::open(const Value& checkpoint) {
  ahead_.restored = checkpoint.is_null() ? nullptr : load_pending(checkpoint.text());
  if (ranks::Job* job = context_.team.job) {
    job->divides_items = true;
    for (const ModelSpec* model : stage_.trained_models()) {
      // Now, while the GPU has room for NCCL's buffers, and no work can be lost.
      if (const Choice& choice = model->choice;
          choice.device >= RD_DEVICE_CUDA && !choice.isolated) {
        job->gpu_group(choice.device - RD_DEVICE_CUDA);
      }
    }
    if (std::ranges::any_of(stage_.models(), [](auto* model) { return stays_on_rank_0(*model); })) {
      forwarding_.emplace(*job, context_.session);
    }
  }
}

Trainer::~Trainer() {
  if (context_.team.job == nullptr) {
    return;
  }
  if (context_.team.rank() > 0) {
    std::ranges::for_each(stage_.sources(), [](auto& source) { source.dataset->on_fetch({}); });
    return;
  }
  if (std::uncaught_exceptions() > 0) {  // So that the others' calls of a service end soon.
    context_.session.cancel();
  }
  try {
    context_.team.job->broadcast({{"type", "training"}, {"what", "close"}});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its next request fails too.
  }
  context_.team.job->divides_items = false;
}

std::vector<Record> Trainer::broadcast(
    const char* what, Record request, const std::function<Record()>& local) {
  if (context_.team.job == nullptr) {
    return {local()};
  }
  request.set("type", "training");
  request.set("what", what);
  return context_.team.job->broadcast(
      request, local, /*interruptible=*/request["what"] != "pending");
}

Record Trainer::answer(const Record& request) {
  if (request["what"] == "step") {
    TrainingStep step = begin_step(request["step"].integer());
    stage_.take_step(step);
    return take_usage();
  }
  if (request["what"] == "pending") {
    return {{"entries", ahead_.pending(request["step"].integer())}};
  }
  ahead_.wait_until_ended();
  return {};
}

void Trainer::take(TrainingStep& step) {
  const std::vector<Record> reports = broadcast("step", {{"step", step.index}}, [&] {
    stage_.take_step(step);
    return Record();
  });
  std::for_each(reports.begin() + 1, reports.end(), [this](auto& one) { add_usage(one); });
}

Record Trainer::take_usage() {
  const Session& session = context_.session;
  Record usage;
  const std::map<std::string, Usage> totals = session.usage.totals();
  for (const auto& [model, now] : totals) {
    const Usage& was = reported_usage_[model];
    usage.set(
        model,
        List{
            now.calls - was.calls,
            now.hits - was.hits,
            now.input_tokens - was.input_tokens,
            now.output_tokens - was.output_tokens});
  }
  reported_usage_ = totals;
  List nodes;
  const Record earlier = std::exchange(reported_times_, session.times.to_record());
  for (const auto& [path, spent] : reported_times_) {
    const int64_t before = earlier[path].is_null() ? 0 : earlier[path]["items"].integer();
    if (spent["items"].integer() > before) {
      nodes.emplace_back(List{path, spent["model"], spent["items"].integer() - before});
    }
  }
  return {{"reads", std::exchange(reads_, {})}, {"usage", usage}, {"nodes", nodes}};
}

void Trainer::add_usage(const Record& report) {
  for (const Value& read : report["reads"].list()) {
    const List& row = read.list();
    context_.folder->database().note_read(
        stage_.name(),
        {row[0].text(), row[1].integer(), row[2].integer(), row[3].text(), row[4].text()});
  }
  for (const auto& [model, counts] : report["usage"].record()) {
    const auto count = [&list = counts.list()](size_t i) { return list[i].integer(); };
    context_.session.usage.add(model, {count(0), count(1), count(2), count(3)}, false);
  }
  for (const Value& node : report["nodes"].list()) {
    const List& row = node.list();
    context_.session.times.add_items(row[0].text(), row[1].text(), row[2].integer());
  }
}

void Trainer::save_pending(const std::filesystem::path& checkpoint, int64_t step) {
  if (stage_.staleness() == 0) {
    return;
  }
  const auto own = [&]() -> Record { return {{"entries", ahead_.pending(step)}}; };
  List entries;
  for (const Record& output : broadcast("pending", {{"step", step}}, own)) {
    std::ranges::copy(output["entries"].list(), std::back_inserter(entries));
  }
  redraft::save_pending(checkpoint, entries);
}

void Trainer::pause_for(const std::function<void()>& work) {
  broadcast("pause", {}, [this] {
    ahead_.wait_until_ended();
    return Record();
  });
  ranks::Job* job = context_.team.job;
  const auto divide_items = [job](bool divides) {
    if (job != nullptr) {
      job->divides_items = divides;
    }
  };
  divide_items(false);
  const boost::scope::defer_guard go_on([&] { divide_items(true); });
  work();
}

}  // namespace redraft
