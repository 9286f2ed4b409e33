#include "graph/caller.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "base/subset.hpp"
#include "graph/transcript.hpp"
#include "memory/host_memory.hpp"

namespace redraft {

namespace {

bool wants_rollouts(const CallMode& mode) {
  return (mode.flags & RD_CALL_ROLLOUTS) != 0;
}

bool is_cached(const ModelSpec& spec, const CallMode& mode) {
  return spec.caching != Caching::none && !wants_rollouts(mode);
}

}  // namespace

void check_outputs(const Instance& instance, const Request& request, Result& result) {
  if (!result.ok()) {
    return;
  }
  for (const Port& port : instance.choice().component->outputs) {
    const Value* given = result.output.find(port.name);
    if (given == nullptr && port.optional) {
      continue;
    }
    std::optional<Value> value = given != nullptr ? port.type.convert(*given) : std::nullopt;
    if (!value) {
      const std::string message = fmt::format(
          "its manifest promises the output '{}' as {}, but it gave {} for the item '{}'",
          port.name,
          port.type.name(),
          given != nullptr ? Type::of(*given).name() : "none",
          request.id);
      instance.throw_fatal(RD_FATAL, message);
    }
    result.output.set(port.name, std::move(*value));
  }
}

Record chat_input(const Record& request, const ModelSpec& model, bool keep_schema) {
  const auto on_background = [&](const Value& leaf) -> Value {
    const bool has_alpha = leaf.kind() == RD_IMAGE && leaf.image().channels() == 4;
    return has_alpha ? flatten(with_pixels(leaf.image()), model.background, create_image) : leaf;
  };
  Record input = map_leaves(request, on_background).record();
  for (const Port& port : model.component().inputs) {
    input.set(port.name, input[port.name]);
  }
  if (!keep_schema) {
    input.set("reply_schema", {});
  }
  return input;
}

Caller::Caller(
    const ModelSpec& spec,
    Instance& instance,
    CallQueue* queue,
    CallCache* shared_cache,
    RunState& run)
    : spec_(spec),
      instance_(instance),
      queue_(queue),
      shared_cache_(shared_cache),
      run_(run),
      meter_(spec, run.usage) {
  if (shared_cache != nullptr) {
    call_keys();  // It may refuse the model.
  }
}

Task<std::vector<Answer>> Caller::call(
    std::vector<Request> requests, CallMode mode, const Testing* testing) {
  mode.supervisor = this;
  mode.batch_limit = &batch_limit_;
  const bool is_chat = spec_.component().role == "chat";
  std::vector<Record> chats;
  if (is_chat) {
    std::ranges::transform(requests, std::back_inserter(chats), &Request::input);
  }
  prepare(requests, mode);
  const Draw own = [&](const std::vector<Request>& some) {
    return is_cached(spec_, mode) ? call_cached(some, mode) : call_model(some, mode);
  };
  auto calling = testing != nullptr && testing->draw ? testing->draw(requests, own) : own(requests);
  std::vector<Result> results = co_await std::move(calling);

  std::vector<Answer> answers;
  answers.reserve(requests.size());
  std::shared_ptr<const Record> group_input;
  for (size_t i = 0; i < requests.size(); ++i) {
    Answer answer{std::move(results[i]), {}, std::move(requests[i].cache_key)};
    check_outputs(instance_, requests[i], answer);
    if (answer.ok() && is_chat && answer.output["finish"] == Value("length")) {
      answer.status = RD_CUT_OFF;
      answer.message = "the reply reached its length limit; a higher max_tokens allows more";
    }
    if (wants_rollouts(mode) && requests[i].group == i) {
      group_input = std::make_shared<Record>(requests[i].input);
    }
    if (const Value* rollout = answer.output.find("rollout")) {
      answer.rollouts.push_back({group_input, *rollout, answer.output["content"]});
      answer.output = without_field(answer.output, "rollout");
    }
    if (is_chat) {
      answer.transcript = List{exchange_of(spec_, chats[i], !wants_rollouts(mode), answer)};
    }
    answers.push_back(std::move(answer));
  }
  co_return answers;
}

/// Gives the requests their groups, the inputs that the model will see, and their keys.
void Caller::prepare(std::vector<Request>& requests, const CallMode& mode) {
  assign_groups(requests);
  for (size_t i = 0; i < requests.size() && spec_.component().role == "chat"; ++i) {
    Request& request = requests[i];
    instance_.retry_on_oom([&] {
      request.input = request.group < i ? requests[request.group].input
                                        : chat_input(request.input, spec_, !wants_rollouts(mode));
    });
  }
  if (is_cached(spec_, mode)) {
    std::vector<std::string> keys = call_keys().of(requests, mode);
    for (size_t i = 0; i < requests.size(); ++i) {
      requests[i].cache_key = std::move(keys[i]);
    }
  }
}

/// Requests with the same key are answered by one call.
Task<std::vector<Result>> Caller::call_cached(
    const std::vector<Request>& requests, const CallMode& mode) {
  std::vector<Result> results(requests.size());
  std::map<std::string_view, size_t> first_with_key;
  Subset<Request> missed;
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::string& key = requests[i].cache_key;
    if (!key.empty() && !first_with_key.emplace(key, i).second) {
      continue;
    }
    std::optional<Record> kept;
    instance_.retry_on_oom([&] { kept = find(requests[i], mode); });  // It may decode pictures.
    if (kept) {
      results[i].output = std::move(*kept);
    } else {
      missed.add(i, requests[i]);
    }
  }
  meter_.count_hits(std::ssize(requests) - std::ssize(missed.work));
  std::vector<Result> replies = co_await call_model(missed.work, mode);
  missed.scatter(std::move(replies), store_in(results));
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!requests[i].cache_key.empty()) {
      results[i] = results[first_with_key.at(requests[i].cache_key)];
    }
  }
  co_return results;
}

Task<std::vector<Result>> Caller::call_model(
    const std::vector<Request>& requests, const CallMode& mode) {
  if (queue_ != nullptr) {
    co_return co_await queue_->call(requests, mode);
  }
  co_return instance_.serve(instance_.call_function(), requests, mode);
}

Supervisor::Admission Caller::admit(const Request& request, const Record& sampling) {
  try {
    run_.throw_if_halted();
    if (queue_ != nullptr) {
      console::throw_if_cancelled();
      if (!meter_.admits(in_flight_, request, sampling)) {
        return Admission::later;
      }
      meter_.count_started(1);
      ++in_flight_;
    }
    return Admission::now;
  } catch (...) {
    run_.halt(std::current_exception());
    return Admission::never;
  }
}

/// Every reply that is sound is kept, whatever is wrong with another.
void Caller::settle(std::span<const Reply> replies) {
  std::vector<CallCache::Entry> entries;
  for (const Reply& reply : replies) {
    try {
      count(reply);
      if (reply.result.ok() && !reply.request.cache_key.empty()) {
        check_outputs(instance_, reply.request, reply.result);
        entries.push_back({reply.request.cache_key, reply.result.output});
      }
    } catch (...) {
      halt({&reply, 1});
    }
  }
  in_flight_ -= queue_ != nullptr ? replies.size() : 0;
  try {
    if (!entries.empty()) {
      cache().keep(entries);
    }
  } catch (...) {
    halt(replies);
  }
}

void Caller::fail(const Result& ending) {
  try {
    instance_.throw_fatal(ending.status, ending.message);
  } catch (...) {
    halt({});
  }
}

void Caller::count(const Reply& reply) {
  const Result& result = reply.result;
  if (!reply.is_dropped) {
    meter_.count(reply.request, reply.sampling, result);
  } else if (result.status == RD_FATAL && !console::cancelled()) {
    meter_.count_started(-1);  // What ends a run, such as a wrong key, turns calls away unbilled.
  }
  if (result.status == RD_FATAL) {
    instance_.throw_fatal(result.status, result.message);
  }
}

/// At once, on the plugin's thread, so that not even the next item in line is handed out.
void Caller::halt(std::span<const Reply> spoilt) {
  run_.halt(std::current_exception());
  std::ranges::for_each(spoilt, [](const Reply& reply) { reply.result = {RD_FATAL}; });
}

CallCache& Caller::cache() const {
  return shared_cache_ != nullptr ? *shared_cache_ : run_.own_cache.value();
}

const CallKeys& Caller::call_keys() {
  std::call_once(keyed_, [this] { keys_.emplace(instance_, cache()); });
  return *keys_;
}

/// A reply that is still under its positional key moves to the request's.
std::optional<Record> Caller::find(const Request& request, const CallMode& mode) {
  const std::string& key = request.cache_key;
  std::optional<Record> kept = cache().find(key);
  if (kept || shared_cache_ == nullptr) {
    return kept;
  }
  const std::string positional = call_keys().positional(request, mode);
  return !positional.empty() && cache().rename(positional, key) ? cache().find(key) : std::nullopt;
}

void Caller::forget(const Answer& answer) {
  if (!answer.cache_key.empty()) {
    cache().forget(answer.cache_key);
  }
}

}  // namespace redraft
