#include "pairwise.hpp"

#include "vote.hpp"

namespace prompted {

Pairwise::Pairwise(const rd::Setup& setup)
    : prompt_(setup.options, {"prompt", "images"}, {{"rubric", setup.options["rubric"]}}) {}

rd::List Pairwise::ask(const rd::Record& input) const {
  rd::Record shown;
  for (const auto& [name, value] : input) {
    if (name != "output" && name != "rival") {
      shown.set(name, value);
    }
  }
  shown.set("output", input["output"]);
  shown.set("rival", input["rival"]);
  rd::Record request = prompt_.request(input, shown, Prompt::Order::as_given);
  request.set("want_logprobs", true);
  return {request};
}

rd::Record Pairwise::read(const rd::Record& /*input*/, const rd::List& replies) const {
  const Vote vote = read_vote(replies.at(0));
  return {{"score", vote.probability_of_true.value_or(vote.answer ? 1 : 0)}};
}

std::string Pairwise::correction(
    const rd::Record& /*input*/, const rd::Value& /*unreadable*/) const {
  return asking_for("one word: yes or no.");
}

}  // namespace prompted
