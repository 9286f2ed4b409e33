#include "graph/model.hpp"

#include <redraft/cxx/random.hpp>

#include "graph/chat.hpp"

namespace redraft {

Model::Model(const ModelSpec& spec, Model* backend, Books& books, uint64_t seed, int threads)
    : spec_(spec), backend_(backend), instance_(spec.name, spec.choice, seed, threads) {
  if (backend != nullptr) {
    prompting_.emplace(spec, instance_, *backend->caller_);
  } else {
    caller_.emplace(spec, instance_, books);
  }
}

std::vector<Answer> Model::call(std::vector<Request> requests, const Testing* testing) {
  const bool tested = testing != nullptr;
  const bool rollouts = tested && testing->rollouts;
  CallMode mode{spec_.sampling(tested ? testing->sampling : nullptr, rollouts)};
  mode.flags = (rollouts ? RD_CALL_ROLLOUTS : 0) | (spec_.base_weights ? RD_CALL_BASE_WEIGHTS : 0);
  if (prompting_) {
    return prompting_->call(requests, mode, tested);
  }
  std::vector<Answer> answers = caller_->call(std::move(requests), mode);
  for (const Answer& answer : answers) {
    if (!tested && is_bad_reply(answer.status)) {
      caller_->forget(answer);
    }
  }
  return answers;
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

Model& Models::load(const ModelSpec& spec) {
  if (!models_.contains(&spec)) {
    Model* backend = spec.backend != nullptr ? &load(*spec.backend) : nullptr;
    const uint64_t seed = rd::derive(seed_, spec.name);
    models_.emplace(&spec, std::make_unique<Model>(spec, backend, books_, seed, threads_));
  }
  return loaded(spec);
}

}  // namespace redraft
