#include "verifier.hpp"

#include "json_reply.hpp"
#include "vote.hpp"

namespace prompted {
namespace {

/// Null when that of any vote cannot be read.
rd::Value confidence_of(const std::vector<Vote>& votes, bool verdict) {
  double sum = 0;
  for (const Vote& vote : votes) {
    if (!vote.probability_of_true) {
      return {};
    }
    sum += *vote.probability_of_true;
  }
  const double mean = sum / static_cast<double>(votes.size());
  // Sampling can draw the less likely answer. The verdict stays what was said, which is what
  // training rewards and the edit follows from; but a fail must never rank above a pass.
  return verdict ? std::max(mean, 0.5) : std::min(mean, 0.5);
}

}  // namespace

Verifier::Verifier(const rd::Setup& setup)
    : votes_(static_cast<size_t>(setup.options["votes"].integer())),
      plain_(setup.options["plain"].boolean()),
      prompt_(
          setup.options,
          {"prompt", "images"},
          {{"plain", plain_}, {"think", setup.options["think"]}}) {}

rd::List Verifier::ask(const rd::Record& input) const {
  const rd::Record text{{"type", "string"}};
  const rd::Record boolean{{"type", "boolean"}};
  rd::Record request = prompt_.request(input);
  if (!plain_) {
    request.set(
        "reply_schema",
        object_schema({{"answer", boolean}, {"explanation", text}, {"edit_prompt", text}}));
  }
  request.set("want_logprobs", true);
  return rd::List(votes_, request);
}

rd::Record Verifier::read(const rd::Record& /*input*/, const rd::List& replies) const {
  const std::vector<Vote> votes =
      rd::read_each(replies, [](const rd::Value& reply, size_t) { return read_vote(reply); });
  const bool verdict = 2 * std::ranges::count(votes, true, &Vote::answer) > std::ssize(votes);
  const Vote& representative =
      votes.at(std::ranges::find(votes, verdict, &Vote::answer) - votes.begin());

  const rd::Value confidence = confidence_of(votes, verdict);
  if (confidence.is_null() && !warned_.exchange(true)) {
    rd::warn(
        "the backend's token probabilities do not spell a verifier's answer, so its 'confidence' "
        "is null; if the server names tokens by id, have it give their text");
  }
  rd::Record output{
      {"verdict", verdict},
      {"confidence", confidence},
      {"explanation", representative.explanation},
      {"edit", representative.edit}};
  if (representative.trace) {
    output.set("trace", *representative.trace);
  }
  return output;
}

std::string Verifier::correction(
    const rd::Record& /*input*/, const rd::Value& /*unreadable*/) const {
  return asking_for(
      plain_ ? "one word: yes or no."
             : R"(this JSON object: {"answer": <true or false>, "explanation": "<why>", )"
               R"("edit_prompt": "<what would mend the picture>"})");
}

rd::List Verifier::write(const rd::Record& /*input*/, const rd::Record& target) const {
  if (target["verdict"].is_null()) {
    throw rd::bad_input("the target has no 'verdict'");
  }
  const rd::Value& trace = target["trace"];
  std::string reply = trace.is_null() ? "" : "<think> " + trace.text() + " </think> ";
  const bool verdict = target["verdict"].boolean();
  const std::string explanation = remarks(target["explanation"]);
  const std::string edit = remarks(target["edit"]);
  if (!plain_) {
    reply += json_text({{"answer", verdict}, {"explanation", explanation}, {"edit_prompt", edit}});
  } else if (explanation.empty() && edit.empty()) {
    reply += verdict ? "Yes." : "No.";
  } else {
    throw rd::bad_input("with 'plain', a reply has no place for the target's explanation or edit");
  }
  return rd::List(votes_, text_reply(reply));
}

}  // namespace prompted
