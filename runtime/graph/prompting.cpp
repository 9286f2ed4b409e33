#include "graph/prompting.hpp"

#include <numeric>
#include <ranges>
#include <redraft/cxx/random.hpp>
#include <redraft/cxx/text.hpp>

#include "base/subset.hpp"
#include "graph/transcript.hpp"

namespace redraft {

namespace {

std::vector<size_t> every_index(size_t count) {
  std::vector<size_t> indexes(count);
  std::iota(indexes.begin(), indexes.end(), 0);
  return indexes;
}

uint64_t chat_seed(uint64_t item_seed, int reask, size_t index) {
  uint64_t seed = reask == 0 ? item_seed : rd::derive(item_seed, reask);
  for (size_t step = 0; step <= index; ++step) {
    seed = rd::derive(seed, 0);
  }
  return seed;
}

/// The replies that `read` blames, which are all of them unless it names some.
std::vector<size_t> blamed_replies(const Value& named, size_t count) {
  std::vector<size_t> blamed = every_index(count);
  if (named.kind() == RD_LIST) {
    std::erase_if(blamed, [&](size_t index) {
      return std::ranges::find(named.list(), Value(index)) == named.list().end();
    });
  }
  return blamed.empty() ? every_index(count) : blamed;
}

/// The request, followed by the model's reply to it and the correction.
Record with_correction(Record chat, const Value& content, const Value& correction) {
  std::string words = rd::text_of_content(content);
  if (words.find_first_not_of(" \t\r\n") == std::string::npos) {
    words = "(nothing)";  // Services refuse an empty turn.
  }
  List messages = chat["messages"].list();
  messages.emplace_back(Record{{"role", "assistant"}, {"content", List{std::move(words)}}});
  messages.emplace_back(Record{{"role", "user"}, {"content", List{correction}}});
  chat.set("messages", std::move(messages));
  return chat;
}

/// Backends have no status for it, but all say so in such words.
bool is_too_long(const Result& reply) {
  const auto says = [&](const char* word) { return reply.message.find(word) != std::string::npos; };
  return reply.status == RD_BAD_INPUT && (says("token") || says("context")) &&
         (says("limit") || says("maximum") || says("exceed"));
}

/// The earlier messages, and then those of `chat`, without a start that both have, such as a system
/// message.
Record after_earlier(Record chat, const List& earlier) {
  const List& own = chat["messages"].list();
  const auto last = own.empty() ? own.end() : own.end() - 1;
  List messages = earlier;
  messages.insert(
      messages.end(),
      std::mismatch(own.begin(), last, earlier.begin(), earlier.end()).first,
      own.end());
  chat.set("messages", std::move(messages));
  return chat;
}

}  // namespace

/// One item's requests to the backend, and how they have fared.
struct Prompting::Conversation {
  const Request* item;
  List chats;
  std::vector<Answer> replies;  ///< The latest for each chat.
  std::vector<size_t> to_ask;   ///< Indexes of chats. None once the outcome is final.
  std::vector<Answer> bad_replies;
  std::vector<bool> repeated;  ///< Whether each reply is the same as the one before it.
  Result outcome;
  Value correction;  ///< What `read` would have the model told about the latest replies.
  bool takes_corrections = true;
  std::vector<std::vector<Record>> exchanges;  ///< For each chat, one for each time it was asked.

  size_t remembered() const { return item->memory.is_null() ? 0 : item->memory.list().size(); }

  void begin(const List& asked) {
    chats = asked;
    for (size_t i = 0; i < std::min(remembered(), chats.size()); ++i) {
      chats[i] = after_earlier(chats[i].record(), item->memory.list()[i].list());
    }
    replies.resize(chats.size());
    repeated.resize(chats.size());
    exchanges.resize(chats.size());
    to_ask = every_index(chats.size());
  }

  List memory() const {
    List all;
    for (size_t i = 0; i < chats.size(); ++i) {
      List messages = chats[i]["messages"].list();
      messages.emplace_back(
          Record{{"role", "assistant"}, {"content", replies[i].output["content"]}});
      all.emplace_back(std::move(messages));
    }
    return all;
  }

  Record chat(size_t index) const {
    const Record& first = chats[index].record();
    return correction.is_null()
               ? first
               : with_correction(first, replies[index].output["content"], correction);
  }

  void take(size_t index, Answer reply, int reask) {
    Record& exchange = exchanges[index].emplace_back(reply.transcript.list().front().record());
    exchange.set("request", index);
    exchange.set("reask", reask);
    if (!correction.is_null() && reply.status == RD_BAD_INPUT) {
      // It is too long for the model, or not in its vocabulary. The item's input is not at fault.
      takes_corrections = false;
      return;
    }
    if (index < remembered() && is_too_long(reply)) {
      reply.status = RD_CUT_OFF;  // Failing the item would pay a model for outgrowing its context.
      reply.message = "its conversation cannot go on: " + reply.message;
    }
    repeated[index] = reask > 0 && reply.output["content"] == replies[index].output["content"];
    replies[index] = std::move(reply);
  }

  void ask_again(std::vector<size_t> indexes) {
    for (const size_t index : indexes) {
      bad_replies.push_back(replies[index]);
    }
    const bool hopeless = std::ranges::any_of(indexes, [this](size_t i) { return repeated[i]; });
    to_ask = hopeless ? std::vector<size_t>() : std::move(indexes);
  }

  /// Notes on each of those replies why `read` could not use it.
  void mark_unreadable(const std::vector<size_t>& indexes, const Result& reading) {
    for (const size_t index : indexes) {
      if (Record& exchange = exchanges[index].back(); exchange["status"] == "ok") {
        exchange.set("status", status_name(reading.status));
        exchange.set("message", reading.message);
      }
    }
  }

  /// Takes the outcome from the replies alone. Returns whether they are fit to be read.
  bool review() {
    std::vector<size_t> bad;
    outcome = {};
    correction = {};
    to_ask.clear();
    for (size_t i = 0; i < replies.size(); ++i) {
      if (!replies[i].ok()) {
        outcome = {replies[i].status, {}, replies[i].message};
        if (!is_bad_reply(outcome.status)) {
          return false;
        }
        bad.push_back(i);
      }
    }
    ask_again(bad);
    return bad.empty();
  }

  Request to_read() const {
    List outputs;
    for (const Answer& reply : replies) {
      outputs.emplace_back(reply.output);
    }
    return {{{"input", item->input}, {"replies", std::move(outputs)}}, item->id, item->seed};
  }

  Answer to_answer() {
    Answer answer{std::move(outcome)};
    if (answer.ok() && !item->memory.is_null()) {
      answer.memory = memory();
    }
    std::string text;
    std::string reasoning;
    for (Answer& reply : replies) {
      text += &reply == replies.data() ? "" : "\n\n";
      if (const Value& thought = reply.output["reasoning"]; thought.kind() == RD_TEXT) {
        reasoning += (reasoning.empty() ? "" : "\n\n") + thought.text();
      }
      text += rd::text_of_content(reply.output["content"]);
      std::ranges::move(reply.rollouts, std::back_inserter(answer.rollouts));
    }
    if (!replies.empty()) {
      answer.output.set("reply", std::move(text));
      List transcript;
      std::ranges::move(exchanges | std::views::join, std::back_inserter(transcript));
      answer.transcript = with_pictures_of(item->input, std::move(transcript));
    }
    if (!reasoning.empty() && answer.output.find("reasoning") == nullptr) {
      answer.output.set("reasoning", std::move(reasoning));  // For the run's record.
    }
    return answer;
  }
};

Prompting::Prompting(const ModelSpec& spec, Instance& instance, Caller& backend)
    : spec_(spec),
      instance_(instance),
      backend_(backend),
      table_(instance.table<rd_prompted>(RD_PROMPTED_ID)) {
  if (table_.ask == nullptr || table_.read == nullptr) {
    spec.choice.table.fail(spec.choice.use() + " must fill in `ask` and `read`");
  }
}

Task<std::vector<Answer>> Prompting::call(
    const std::vector<Request>& requests, const CallMode& mode, const Testing* testing) {
  const bool tested = testing != nullptr;
  std::vector<Conversation> all;
  all.reserve(requests.size());
  for (Result& asked : ask(requests)) {
    Conversation& one = all.emplace_back(&requests[all.size()]);
    if (asked.ok()) {
      one.begin(asked.output["requests"].list());
    } else {
      one.outcome = std::move(asked);
    }
  }

  const auto is_open = [](const Conversation& one) { return !one.to_ask.empty(); };
  const int reasks = tested ? 0 : spec_.reasks;
  for (int reask = 0; reask <= reasks && std::ranges::any_of(all, is_open); ++reask) {
    co_await ask_backend(all, reask, mode, testing);
    read(all);
  }

  std::vector<Answer> answers;
  answers.reserve(all.size());
  for (Conversation& one : all) {
    if (!tested && is_bad_reply(one.outcome.status)) {
      std::ranges::for_each(one.bad_replies, [this](const Answer& bad) { backend_.forget(bad); });
    }
    check_outputs(instance_, *one.item, answers.emplace_back(one.to_answer()));
  }
  co_return answers;
}

/// `ask` is pure, so each group asks once.
std::vector<Result> Prompting::ask(std::vector<Request> requests) {
  assign_groups(requests);
  Subset<Request> firsts;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests[i].group == i) {
      firsts.add(i, requests[i]);
    }
  }
  std::vector<Result> results(requests.size());
  firsts.scatter(instance_.serve(table_.ask, firsts.work), [&](size_t i, Result result) {
    const Value& chats = result.output["requests"];
    if (result.ok() && (chats.kind() != RD_LIST || chats.list().empty())) {
      instance_.throw_fatal(RD_FATAL, "its `ask` must give a list of at least one request");
    }
    results[i] = std::move(result);
  });
  for (size_t i = 0; i < requests.size(); ++i) {
    results[i] = results[requests[i].group];
  }
  return results;
}

Task<> Prompting::ask_backend(
    std::vector<Conversation>& all, int reask, const CallMode& mode, const Testing* testing) {
  std::vector<Request> chats;
  for (const Conversation& one : all) {
    for (const size_t index : one.to_ask) {
      Record chat = one.chat(index);
      if (!spec_.structured) {
        chat.set("reply_schema", {});
      }
      chats.push_back(
          {.input = std::move(chat),
           .id = one.item->id,
           .seed = chat_seed(one.item->seed, reask, index),
           .positional_seed = chat_seed(one.item->positional_seed, reask, index)});
    }
  }
  std::vector<Answer> replies = co_await backend_.call(std::move(chats), mode, testing);
  auto reply = replies.begin();
  for (Conversation& one : all) {
    for (const size_t index : one.to_ask) {
      one.take(index, std::move(*reply++), reask);
    }
  }
}

void Prompting::read(std::vector<Conversation>& all) {
  Subset<Request> readable;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!all[i].to_ask.empty() && all[i].review()) {
      readable.add(i, all[i].to_read());
      readable.work.back().group = i;
    }
  }
  readable.scatter(instance_.serve(table_.read, readable.work), [&](size_t i, Result result) {
    if (is_bad_reply(result.status)) {
      const auto blamed = blamed_replies(result.output["unreadable"], all[i].replies.size());
      all[i].mark_unreadable(blamed, result);
      all[i].ask_again(blamed);
      if (all[i].takes_corrections && result.output["correction"].kind() == RD_TEXT) {
        all[i].correction = result.output["correction"];
      }
    }
    all[i].outcome = std::move(result);
  });
}

/// The output is empty where there is no target.
std::vector<Result> Prompting::write(const std::vector<Request>& requests, const List& targets) {
  std::vector<Result> results(requests.size());
  Subset<Request> pairs;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!targets[i].is_null()) {
      pairs.add(i, {{{"input", requests[i].input}, {"target", targets[i]}}, requests[i].id, 0, i});
    }
  }
  if (!pairs.empty() && table_.write == nullptr) {
    spec_.choice.table.fail(spec_.choice.use() + " has no `write`, so SFT cannot train it");
  }
  pairs.scatter(instance_.serve(table_.write, pairs.work), store_in(results));
  return results;
}

std::vector<Result> Prompting::examples(const std::vector<Request>& requests, const List& targets) {
  const std::vector<Result> asked = ask(requests);
  const std::vector<Result> written = write(requests, targets);
  std::vector<Result> results;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!asked[i].ok() || !written[i].ok()) {
      results.push_back(asked[i].ok() ? written[i] : asked[i]);
      continue;
    }
    const Value& replies = written[i].output["replies"];
    List examples;
    for (const Value& chat : asked[i].output["requests"].list()) {
      examples.emplace_back(
          Record{
              {"input", chat_input(chat.record(), *spec_.backend, false)},
              {"target", replies.is_null() ? replies : replies.list().at(examples.size())}});
    }
    results.push_back({RD_OK, {{"examples", std::move(examples)}}});
  }
  return results;
}

}  // namespace redraft
