#include "graph/model.hpp"

#include <fmt/format.h>

#include <redraft/cxx/random.hpp>

#include "graph/chat.hpp"
#include "values/subset.hpp"

namespace redraft {

namespace {

Request with_input(const Request& request, Record input) {
  return {std::move(input), request.id, request.seed};
}

Record without(const Record& record, std::string_view name) {
  std::vector<Record::Field> fields(record.begin(), record.end());
  std::erase_if(fields, [&](const Record::Field& field) { return field.first == name; });
  return Record(std::move(fields));
}

/// Adds one of the backend's replies to the answer that is being gathered from them.
void gather(Answer& answer, List& replies, Answer reply) {
  const Value& earlier = answer.output["reply"];
  const std::string text = reply_text(reply.output);
  answer.output.set("reply", earlier.is_null() ? text : earlier.text() + "\n\n" + text);
  std::ranges::move(reply.rollouts, std::back_inserter(answer.rollouts));
  replies.emplace_back(std::move(reply.output));
  if (answer.ok()) {
    answer.status = reply.status;
    answer.message = std::move(reply.message);
  }
}

}  // namespace

Model::Model(const ModelSpec& spec, Model* backend, uint64_t seed, int threads)
    : spec_(spec), backend_(backend), instance_(spec.name, spec.choice, seed, threads) {
  if (backend != nullptr) {
    prompted_ = instance_.table<rd_prompted>(RD_PROMPTED_ID);
    if (prompted_.ask == nullptr || prompted_.read == nullptr) {
      spec.choice.table.fail(spec.choice.use() + " must fill in `ask` and `read`");
    }
  }
}

std::vector<Answer> Model::call(std::vector<Request> requests, const Testing* testing) {
  const bool rollouts = testing != nullptr && testing->rollouts;
  CallMode mode{spec_.sampling(testing != nullptr ? testing->sampling : nullptr, rollouts)};
  mode.flags = (rollouts ? RD_CALL_ROLLOUTS : 0) | (spec_.base_weights ? RD_CALL_BASE_WEIGHTS : 0);
  if (backend_ == nullptr) {
    return call_direct(std::move(requests), mode);
  }

  std::vector<Answer> answers = call_prompted(requests, mode);
  std::vector<bool> repeats_itself(requests.size());
  for (int reask = 1; testing == nullptr && reask <= spec_.reasks; ++reask) {
    Subset<Request> again;
    for (size_t i = 0; i < requests.size(); ++i) {
      if (is_bad_reply(answers[i].status) && !repeats_itself[i]) {
        again.add(i, {requests[i].input, requests[i].id, rd::derive(requests[i].seed, reask)});
      }
    }
    again.scatter(call_prompted(again.work, mode), [&](size_t i, Answer answer) {
      repeats_itself[i] = answer.output == answers[i].output;
      answers[i] = std::move(answer);
    });
  }
  return answers;
}

std::vector<Answer> Model::call_direct(std::vector<Request> requests, const CallMode& mode) {
  const bool is_chat = spec_.component().role == "chat";
  assign_groups(requests);
  for (size_t i = 0; is_chat && i < requests.size(); ++i) {
    const size_t first = requests[i].group;
    requests[i].input = first < i ? requests[first].input
                                  : flatten_images(requests[i].input, spec_.background).record();
  }

  std::vector<Answer> answers;
  answers.reserve(requests.size());
  for (Result& result : instance_.serve(instance_.call_function(), requests, mode)) {
    Answer answer{std::move(result)};
    check_outputs(answer);
    if (answer.ok() && is_chat && answer.output["finish"] == Value("length")) {
      answer.status = RD_CUT_OFF;
      answer.message = "the reply reached its length limit; a higher max_tokens allows more";
    }
    if (const Value* rollout = answer.output.find("rollout")) {
      answer.rollouts.push_back({requests[answers.size()].input, *rollout});
      answer.output = without(answer.output, "rollout");
    }
    answers.push_back(std::move(answer));
  }
  return answers;
}

std::vector<Answer> Model::call_prompted(
    const std::vector<Request>& requests, const CallMode& mode) {
  std::vector<Answer> answers(requests.size());
  Subset<Request> chats;
  const std::vector<Result> asked = ask(requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!asked[i].ok()) {
      answers[i] = {asked[i]};
      continue;
    }
    uint64_t seed = requests[i].seed;
    for (const Value& chat : asked[i].output["requests"].list()) {
      seed = rd::derive(seed, 0);
      chats.add(i, {chat.record(), requests[i].id, seed});
    }
  }

  std::vector<List> replies(requests.size());
  chats.scatter(backend_->call_direct(std::move(chats.work), mode), [&](size_t i, Answer reply) {
    gather(answers[i], replies[i], std::move(reply));
  });

  Subset<Request> reads;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (answers[i].ok()) {
      Record item{{"input", requests[i].input}, {"replies", std::move(replies[i])}};
      reads.add(i, with_input(requests[i], std::move(item)));
    }
  }
  assign_groups(reads.work);
  reads.scatter(instance_.serve(prompted_.read, reads.work), [&](size_t i, Result read) {
    read.output.set("reply", answers[i].output["reply"]);
    check_outputs(read);
    static_cast<Result&>(answers[i]) = std::move(read);
  });
  return answers;
}

/// `ask` is pure, so each group asks once.
std::vector<Result> Model::ask(std::vector<Request> requests) {
  assign_groups(requests);
  Subset<Request> firsts;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests[i].group == i) {
      firsts.add(i, requests[i]);
    }
  }
  std::vector<Result> results(requests.size());
  firsts.scatter(instance_.serve(prompted_.ask, firsts.work), [&](size_t i, Result result) {
    results[i] = std::move(result);
  });
  for (size_t i = 0; i < requests.size(); ++i) {
    results[i] = results[requests[i].group];
  }
  return results;
}

/// The output is empty where there is no target.
std::vector<Result> Model::write(const std::vector<Request>& requests, const List& targets) {
  std::vector<Result> results(requests.size());
  Subset<Request> pairs;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!targets[i].is_null()) {
      pairs.add(i, {{{"input", requests[i].input}, {"target", targets[i]}}, requests[i].id, 0, i});
    }
  }
  if (!pairs.empty() && prompted_.write == nullptr) {
    spec_.choice.table.fail(spec_.choice.use() + " has no `write`, so SFT cannot train it");
  }
  pairs.scatter(instance_.serve(prompted_.write, pairs.work), [&](size_t i, Result result) {
    results[i] = std::move(result);
  });
  return results;
}

std::vector<Result> Model::examples(const std::vector<Request>& requests, const List& targets) {
  const auto example = [&weights = spec_.weights()](const Value& input, const Value& target) {
    const bool is_chat = weights.component().role == "chat";
    return Record{
        {"input", is_chat ? flatten_images(input, weights.background) : input}, {"target", target}};
  };
  std::vector<Result> results;
  if (backend_ == nullptr) {
    for (size_t i = 0; i < requests.size(); ++i) {
      results.push_back({RD_OK, {{"examples", List{example(requests[i].input, targets[i])}}}});
    }
    return results;
  }

  const std::vector<Result> asked = ask(requests);
  const std::vector<Result> written = write(requests, targets);
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!asked[i].ok() || !written[i].ok()) {
      results.push_back(asked[i].ok() ? written[i] : asked[i]);
      continue;
    }
    const Value& replies = written[i].output["replies"];
    List examples;
    for (const Value& chat : asked[i].output["requests"].list()) {
      examples.emplace_back(
          example(chat, replies.is_null() ? replies : replies.list().at(examples.size())));
    }
    results.push_back({RD_OK, {{"examples", std::move(examples)}}});
  }
  return results;
}

/// Holds the plugin to its manifest, on which the checks of the graph rest.
void Model::check_outputs(Result& result) const {
  if (!result.ok()) {
    return;
  }
  for (const Port& port : spec_.component().outputs) {
    const Value* given = result.output.find(port.name);
    if (given == nullptr && port.optional) {
      continue;
    }
    std::optional<Value> value = given != nullptr ? port.type.convert(*given) : std::nullopt;
    if (!value) {
      const std::string message = fmt::format(
          "its manifest promises the output '{}' as {}, but it gave {}",
          port.name,
          port.type.name(),
          given != nullptr ? Type::of(*given).name() : "none");
      instance_.throw_fatal(RD_FATAL, message);
    }
    result.output.set(port.name, std::move(*value));
  }
}

Model& Models::load(const ModelSpec& spec) {
  if (!models_.contains(&spec)) {
    Model* backend = spec.backend != nullptr ? &load(*spec.backend) : nullptr;
    auto model = std::make_unique<Model>(spec, backend, rd::derive(seed_, spec.name), threads_);
    models_.emplace(&spec, std::move(model));
  }
  return loaded(spec);
}

}  // namespace redraft
