#include "vote.hpp"

#include <cmath>

#include "json_reply.hpp"
#include "pattern.hpp"
#include "prompt.hpp"

namespace prompted {
namespace {

/// What may stand before the answer's word.
constexpr std::string_view lead_in = " \t\r\n\"':*_`";

std::optional<bool> answer_in(const rd::Value& value) {
  if (value.kind() == RD_BOOL) {
    return value.boolean();
  }
  const std::string word = value.kind() == RD_TEXT ? rd::lower_case(trim(value.text())) : "";
  if (word == "true" || word == "yes") {
    return true;
  }
  if (word == "false" || word == "no") {
    return false;
  }
  return std::nullopt;
}

/// The word of a reply that says only yes or no after its think block, as "**Yes.**" does. With any
/// more words, as in "Yes, but it is blue", the first need not be the verdict.
std::optional<std::string_view> lone_word(std::string_view reply, std::string_view prose) {
  static const Pattern lone(R"(\A [\s"'*_`]*+ (?: answer [\s*]*+ : [\s"'*_`]*+ )?
      ( yes | no | true | false ) [\s"'*_`]*+ (?: [.!] | 。 )? [\s"'*_`]*+ \z)");
  if (!reply.ends_with(prose)) {
    return std::nullopt;  // An object was taken out of it.
  }
  const auto found = lone.find_all(reply.substr(reply.size() - prose.size()));
  return found.empty() ? std::nullopt : std::optional(found.front()[1]);
}

/// Some servers give a token as their tokenizer spells it, and give the end token too.
std::string text_of(const rd::Value& token) {
  static const Pattern end_token(R"(\A < (?: \|\w+\| | /s | eos | end_of_\w+ ) > \z)");
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> blanks{
      {{"Ġ", " "}, {"▁", " "}, {"Ċ", "\n"}, {"<0x0A>", "\n"}, {"č", "\r"}, {"ĉ", "\t"}}};
  std::string text = token["text"].text();
  for (const auto& [spelling, blank] : blanks) {
    for (size_t at = text.find(spelling); at != text.npos; at = text.find(spelling, at)) {
      text.replace(at, spelling.size(), blank);
    }
  }
  return text.starts_with('<') && end_token.occurs_in(text) ? "" : text;
}

/// The answer that a token commits to, as ` true`, `":False,` and `tr` do.
std::optional<bool> answer_begun_by(std::string_view token) {
  token.remove_prefix(std::min(token.find_first_not_of(lead_in), token.size()));
  const std::string text = rd::lower_case(token);
  for (const bool answer : {true, false}) {
    if (!text.empty() && std::string_view(answer ? "true" : "false").starts_with(text)) {
      return answer;
    }
  }
  return answer_in(text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz")));
}

double probability(const rd::Value& token) {
  return token["logp"].is_null() ? 0 : std::exp(token["logp"].number());
}

/// The tokens that could have stood in this one's place, itself among them.
rd::List candidates(const rd::Value& token) {
  rd::List all = token["likeliest"].list();
  if (std::ranges::find(all, text_of(token), text_of) == all.end()) {
    all.push_back(token);
  }
  return all;
}

/// `tokens` run through the lead-in to the start of the answer's word. The model may choose at
/// any of them: where it wrote ` "` and then `true`, it could have written ` false`.
std::optional<double> chance_among(const rd::List& tokens) {
  double of_true = 0;
  double of_either = 0;
  double of_getting_here = 1;
  for (const rd::Value& token : tokens) {
    if (token["likeliest"].is_null() || token["likeliest"].list().empty()) {
      return std::nullopt;
    }
    for (const rd::Value& candidate : candidates(token)) {
      if (const std::optional<bool> answer = answer_begun_by(text_of(candidate))) {
        const double chance = of_getting_here * probability(candidate);
        of_true += *answer ? chance : 0;
        of_either += chance;
      }
    }
    of_getting_here *= probability(token);
  }
  const double chance = of_true / of_either;
  return std::isfinite(chance) ? std::optional(chance) : std::nullopt;
}

/// Where the lead-in to the word that gives `answer` starts, if the text gives that answer.
std::optional<size_t> lead_in_start(std::string_view text, bool answer) {
  const ReplyParts parts = split_reply(text, {"answer"});
  if (parts.objects.empty()) {
    const std::optional<std::string_view> word = lone_word(text, parts.prose);
    if (!word || answer_in(std::string(*word)) != answer) {
      return std::nullopt;
    }
    return text.substr(0, word->data() - text.data()).find_last_not_of(lead_in) + 1;
  }
  const ReplyObject& first = parts.objects.front();  // A repeated answer is a foregone conclusion.
  if (answer_in(first.fields["answer"]) != answer) {
    return std::nullopt;
  }
  return first.after_key("answer").data() - text.data();
}

/// Reads the tokens afresh, since they need not spell the reply: a service may keep the reasoning
/// apart, and a token that holds half a character has no faithful text.
std::optional<double> chance_of_true(const rd::Value& logprobs, bool answer) {
  if (logprobs.is_null()) {
    return std::nullopt;
  }
  const rd::List& tokens = logprobs.list();
  std::string text;
  for (const rd::Value& token : tokens) {
    text += text_of(token);
  }
  const std::optional<size_t> lead_start = lead_in_start(text, answer);
  if (!lead_start) {
    return std::nullopt;
  }
  const size_t word_start = text.find_first_not_of(lead_in, *lead_start);

  rd::List deciding;
  size_t start = 0;
  for (const rd::Value& token : tokens) {
    const size_t end = start + text_of(token).size();
    if (end > *lead_start && start <= word_start) {
      deciding.push_back(token);
    }
    start = end;
  }
  if (deciding.empty() || answer_begun_by(text_of(deciding.back())) != answer) {
    return std::nullopt;  // A service that streams by the phrase gives no token for the answer.
  }
  return chance_among(deciding);
}

/// Some chat formats write the opening mark themselves, so the reply may lack it.
std::optional<std::string> trace_in(std::string_view reply) {
  constexpr std::string_view start = "<think>";
  reply = trim(reply);
  const size_t end = reply.find("</think>");
  if (end == std::string_view::npos) {
    return std::nullopt;
  }
  const size_t begin = reply.starts_with(start) ? start.size() : 0;
  return std::string(trim(reply.substr(begin, end - begin)));
}

}  // namespace

Vote read_vote(const rd::Value& reply) {
  const std::string text = reply_text(reply);
  const ReplyParts parts = split_reply(text, {"answer"});
  if (parts.broken) {  // It may be the one that the model meant.
    throw unreadable("the reply's object with \"answer\" is not valid JSON");
  }
  if (parts.objects.empty()) {
    const std::optional<std::string_view> word = lone_word(text, parts.prose);
    if (!word) {
      throw unreadable(
          "outside its think block, the reply is not a plain yes or no, and has no JSON object "
          "with an \"answer\"");
    }
    const bool answer = answer_in(std::string(*word)) == true;
    return {answer, chance_of_true(reply["logprobs"], answer), "", "", trace_in(text)};
  }
  const rd::Record& last = parts.objects.back().fields;
  const std::optional<bool> answer = answer_in(last["answer"]);
  if (!answer) {
    throw unreadable("the reply's \"answer\" is neither true nor false");
  }
  for (const ReplyObject& object : parts.objects) {
    if (answer_in(object.fields["answer"]) != answer) {
      throw unreadable("the reply gives answers that differ");
    }
  }
  const auto preamble_size = parts.objects.front().source.data() - text.data();
  const std::string_view preamble = std::string_view(text).substr(0, preamble_size);
  return {
      *answer,
      chance_of_true(reply["logprobs"], *answer),
      std::string(trim(remarks(last["explanation"]))),
      std::string(trim(remarks(last["edit_prompt"]))),
      trace_in(preamble)};
}

}  // namespace prompted
