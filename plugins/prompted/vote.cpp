#include "vote.hpp"

#include "logprobs.hpp"
#include "prompt.hpp"
#include "reader.hpp"
#include "reply.hpp"

namespace prompted {

Vote read_vote(const rd::Value& reply) {
  static const Reader reader(verdict_words());
  const Reply parts = finished_reply(reply);
  const Reader::Reading reading = reader.read(parts.text);
  const bool answer = reading.value == 1;
  const rd::Record fields = reading.objects.empty() ? rd::Record() : reading.objects.back().fields;
  const rd::Value& tokens = reply["logprobs"];
  return {
      answer,
      tokens.is_null() || tokens.list().empty()
          ? reading.value
          : probability_of_true(tokens.list(), parts.text, reading.at, answer),
      std::string(trim(remarks(fields["explanation"]))),
      std::string(trim(remarks(fields["edit_prompt"]))),
      parts.thought};
}

}  // namespace prompted
