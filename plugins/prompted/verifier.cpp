#include "verifier.hpp"

#include "json_reply.hpp"

namespace prompted {
namespace {

bool read_answer(const rd::Value& answer) {
  if (answer.kind() == RD_BOOL) {
    return answer.boolean();
  }
  const std::string word = answer.kind() == RD_TEXT ? lower_case(trim(answer.text())) : "";
  if (word == "true" || word == "yes") {
    return true;
  }
  if (word == "false" || word == "no") {
    return false;
  }
  throw unreadable("the reply's \"answer\" is neither true nor false");
}

/// Null is empty, and a list of remarks has one on each line.
std::string as_text(const rd::Value& value) {
  if (value.kind() != RD_LIST) {
    return value.kind() == RD_TEXT ? value.text() : "";
  }
  std::string text;
  for (const rd::Value& remark : value.list()) {
    text += (text.empty() ? "" : "\n") + as_text(remark);
  }
  return text;
}

}  // namespace

Verifier::Verifier(const rd::Setup& setup) : prompt_(setup.options, {"prompt", "images"}) {}

rd::List Verifier::ask(const rd::Record& input) const {
  return {prompt_.request(input)};
}

rd::Record Verifier::read(const rd::Record& /*input*/, const rd::List& replies) const {
  const std::vector<rd::Record> objects = find_objects(reply_text(replies.at(0)), "answer");
  if (objects.empty()) {
    throw unreadable("the reply has no JSON object with an \"answer\" outside its think block");
  }
  const rd::Record& last = objects.back();
  const bool verdict = read_answer(last["answer"]);
  for (const rd::Record& object : objects) {
    if (read_answer(object["answer"]) != verdict) {
      throw unreadable("the reply answers both true and false");
    }
  }
  return {
      {"verdict", verdict},
      {"confidence", verdict ? 1.0 : 0.0},
      {"explanation", as_text(last["explanation"])},
      {"edit", as_text(last["edit_prompt"])}};
}

rd::List Verifier::write(const rd::Record& /*input*/, const rd::Record& target) const {
  if (target["verdict"].is_null()) {
    throw rd::bad_input("the target has no 'verdict'");
  }
  return {text_reply(json_text(
      {{"answer", target["verdict"].boolean()},
       {"explanation", as_text(target["explanation"])},
       {"edit_prompt", as_text(target["edit"])}}))};
}

}  // namespace prompted
