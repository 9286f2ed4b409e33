#include "stages/train/forwarding.hpp"

#include "host/ranks/messages.hpp"

namespace redraft {

namespace {

constexpr std::chrono::milliseconds poll_interval(1);

List answers_to_list(const std::vector<Answer>& answers) {
  List list;
  for (const Answer& answer : answers) {
    Record fields = ranks::to_record(answer);
    fields.set("transcript", answer.transcript);
    fields.set("memory", answer.memory);
    list.emplace_back(std::move(fields));
  }
  return list;
}

}  // namespace

Forwarding::Forwarding(ranks::Job& job, Session& session)
    : job_(job),
      session_(session),
      listener_([this](const std::stop_token& stop) { listen(stop); }) {
  if (job.rank() > 0) {
    session.forward = std::bind_front(&Forwarding::ask, this);
  }
}

Forwarding::~Forwarding() {
  listener_.request_stop();
  listener_.join();
  session_.forward = {};
  while (unanswered_ > 0) {
    std::this_thread::sleep_for(poll_interval);
  }
}

void Forwarding::send(int rank, const Record& message) try {
  const std::scoped_lock lock(sending_);
  ranks::send_message(job_.network(), rank, ranks::Channel::calls, message);
} catch (const std::exception& error) {
  job_.abort(error.what());
}

Task<std::vector<Answer>> Forwarding::ask(
    const ModelSpec& model,
    const std::string& path,
    std::vector<Request> requests,
    const Testing* testing) {
  const NodeTimes::Timer timer(session_.times, path, model.name, 0);
  Record call{
      {"model", model.name},
      {"path", path},
      {"items", ranks::requests_to_list(requests)},
      {"rollouts", testing != nullptr && testing->rollouts}};
  Record outcome;
  try {
    session_.throw_if_halted();
    co_await until_released([&](const std::shared_ptr<void>& hold) {
      std::unique_lock lock(mutex_);
      call.set("number", ++calls_);
      waiting_[calls_] = {&outcome, hold};
      lock.unlock();
      send(0, call);
    });
    outcome = ranks::output_of(outcome);
  } catch (...) {
    session_.halt(std::current_exception());
    throw;
  }
  std::vector<Answer> answers;
  for (const Value& fields : outcome["answers"].list()) {
    answers.push_back({ranks::result_from(fields), {}, {}, fields["transcript"], fields["memory"]});
  }
  co_return answers;
}

Task<> Forwarding::answer(int rank, Record call) {
  std::vector<Answer> answers;
  std::exception_ptr failure;
  try {
    const Testing rollouts{.rollouts = true};
    const auto is_named = [&](const auto& entry) { return call["model"] == entry.first->name; };
    auto calling = std::ranges::find_if(session_.models(), is_named)
                       ->second->call(
                           call["path"].text(),
                           ranks::requests_from(call["items"].list()),
                           call["rollouts"].boolean() ? &rollouts : nullptr);
    answers = co_await std::move(calling);
  } catch (...) {
    failure = std::current_exception();
  }
  Record outcome = ranks::outcome_of([&]() -> Record {
    if (failure) {
      std::rethrow_exception(failure);
    }
    return {{"answers", answers_to_list(answers)}};
  });
  outcome.set("number", call["number"]);
  send(rank, outcome);
  --unanswered_;
}

void Forwarding::take(int rank, Record message) {
  if (job_.rank() == 0) {
    ++unanswered_;
    Engine& engine = session_.engine;
    return spawn(engine.coordinator(), engine.run_in_pool(answer(rank, std::move(message))));
  }
  const std::scoped_lock lock(mutex_);
  const auto entry = waiting_.extract(message["number"].integer());
  *entry.mapped().outcome = std::move(message);
}

void Forwarding::listen(const std::stop_token& stop) try {
  ranks::Network& network = job_.network();
  while (!stop.stop_requested()) {
    for (int other = 0; other < (job_.rank() == 0 ? job_.size() : 1); ++other) {
      while (network.has_message(other, ranks::Channel::calls)) {
        take(other, ranks::receive_message(network, other, ranks::Channel::calls));
      }
    }
    std::this_thread::sleep_for(poll_interval);
  }
} catch (const std::exception& error) {
  job_.abort(error.what());
}

}  // namespace redraft
