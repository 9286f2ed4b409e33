#include "thinker.hpp"

namespace prompted {

Thinker::Thinker(const rd::Setup& setup)
    : trace_start_(setup.options["trace_start"].text()),
      trace_end_(setup.options["trace_end"].text()),
      prompt_(
          setup.options,
          {"prompt", "images"},
          {{"trace_start", trace_start_}, {"trace_end", trace_end_}}) {}

rd::List Thinker::ask(const rd::Record& input) const {
  return {prompt_.request(input)};
}

rd::Record Thinker::read(const rd::Record& /*input*/, const rd::List& replies) const {
  const std::string reply = reply_text(replies.at(0));
  const std::optional<Parts> parts = split(reply);
  if (!parts) {
    throw unreadable("the reply does not end its trace with '" + trace_end_ + "'");
  }
  if (parts->instruction.empty()) {
    throw unreadable("the reply has no instruction");
  }
  return {{"trace", parts->trace}, {"instruction", parts->instruction}};
}

rd::List Thinker::write(const rd::Record& /*input*/, const rd::Record& target) const {
  const bool has_trace = !trace_end_.empty() && !target["trace"].is_null();
  const Parts parts{
      has_trace ? trim(target["trace"].text()) : "", trim(target["instruction"].text())};
  if (parts.instruction.empty()) {
    throw rd::bad_input("the target's instruction is empty");
  }
  std::string reply;
  if (!trace_end_.empty()) {
    const std::array<std::string_view, 3> before{trace_start_, parts.trace, trace_end_};
    for (const std::string_view part : before) {
      reply += part;
      reply += part.empty() ? "" : " ";
    }
  }
  reply += parts.instruction;
  if (split(reply) != parts) {
    throw rd::bad_input(
        "the target's trace contains '" + trace_end_ + "'; choose another 'trace_end'");
  }
  return {text_reply(std::move(reply))};
}

std::optional<Thinker::Parts> Thinker::split(std::string_view reply) const {
  if (trace_end_.empty()) {
    return Parts{{}, trim(reply)};
  }
  // Some chat formats write the opening mark themselves, so the reply may lack it.
  if (const size_t start = reply.find(trace_start_);
      start != std::string_view::npos && start <= reply.find(trace_end_)) {
    reply.remove_prefix(start + trace_start_.size());
  }
  const size_t end = reply.find(trace_end_);
  if (end == std::string_view::npos) {
    return std::nullopt;
  }
  return Parts{trim(reply.substr(0, end)), trim(reply.substr(end + trace_end_.size()))};
}

}  // namespace prompted
