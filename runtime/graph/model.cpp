#include "graph/model.hpp"

#include <boost/scope/defer.hpp>

namespace redraft {

namespace {

Choice with_component(Choice choice, const ComponentSpec& component) {
  choice.component = &component;
  return choice;
}

}  // namespace

LoadedModel::LoadedModel(const ModelSpec& spec, uint64_t seed, int threads)
    : component(spec.component()),
      instance(spec.name, with_component(spec.choice, component), seed, threads) {
  if (spec.shared_bytes > 0) {
    server.emplace(spec.name, instance.choice(), spec.shared_bytes);
  }
}

Model::Model(
    const ModelSpec& spec,
    std::shared_ptr<LoadedModel> loaded,
    Model* backend,
    CallCache* shared_cache,
    RunState& run)
    : spec_(spec), loaded_(std::move(loaded)), backend_(backend), run_(run) {
  if (backend != nullptr) {
    prompting_.emplace(spec, loaded_->instance, *backend->caller_);
  } else {
    CallQueue* queue = loaded_->queue ? &*loaded_->queue : nullptr;
    caller_.emplace(spec, loaded_->instance, queue, shared_cache, run);
  }
}

Task<std::vector<Answer>> Model::call(
    const std::string& path, std::vector<Request> requests, const Testing* testing) {
  std::vector<Answer> answers;
  const auto on_worker = [&]() -> Task<> {
    const NodeTimes::Timer timer(run_.times, path, spec_.name, requests.size());
    try {
      answers = co_await call_here(std::move(requests), testing);
    } catch (...) {
      run_.halt(std::current_exception());
      run_.throw_if_halted();  // The first cause, of which this may be only an effect.
    }
  };
  LoadedModel& weights = answering();
  const int64_t items = weights.queue ? 0 : std::ssize(requests);
  weights.local_items += items;
  const boost::scope::defer_guard count_out([&] { weights.local_items -= items; });
  const std::function<void()> with_device = [&] {
    weights.server->lend_device([&] { block_on(weights.pool, on_worker()); });
  };
  const bool is_served = testing != nullptr && testing->is_served;
  Task<> calling = weights.server ? run_on(weights.worker, with_device)
                                  : run_on(is_served ? weights.pool : weights.worker, on_worker());
  co_await std::move(calling);
  co_return answers;
}

Task<std::vector<Answer>> Model::call_here(std::vector<Request> requests, const Testing* testing) {
  const bool tested = testing != nullptr;
  const bool rollouts = tested && testing->rollouts;
  CallMode mode{spec_.sampling(tested ? testing->sampling : nullptr, rollouts)};
  mode.flags = (rollouts ? RD_CALL_ROLLOUTS : 0) | (spec_.base_weights ? RD_CALL_BASE_WEIGHTS : 0);
  if (prompting_) {
    co_return co_await prompting_->call(requests, mode, testing);
  }
  std::vector<Answer> answers =
      co_await caller_->call(std::move(requests), std::move(mode), testing);
  for (const Answer& answer : answers) {
    if (!tested && is_bad_reply(answer.status)) {
      caller_->forget(answer);
    }
  }
  co_return answers;
}

std::vector<Result> Model::examples(const std::vector<Request>& requests, const List& targets) {
  if (prompting_) {
    return prompting_->examples(requests, targets);
  }
  const bool is_chat = spec_.component().role == "chat";
  std::vector<Result> results;
  for (size_t i = 0; i < requests.size(); ++i) {
    const Record& input = requests[i].input;
    const Record example{
        {"input", is_chat ? chat_input(input, spec_, false) : input}, {"target", targets[i]}};
    results.push_back({RD_OK, {{"examples", List{example}}}});
  }
  return results;
}

}  // namespace redraft
