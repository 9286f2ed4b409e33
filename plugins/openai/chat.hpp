// POST /chat/completions.
#pragma once

#include <redraft/sdk/http/base64.hpp>
#include <redraft/sdk/http/chat.hpp>

#include "rollouts.hpp"

namespace openai {

class Chat final : public Api {
 public:
  explicit Chat(const rd::Record& options) : Api(options), server_(*this, options) {}

  Server& server() const { return server_; }

  http::Request write(http::Draft& draft) const override {
    rd::Json body{{"model", option("model").text()}, {"messages", rd::Json::array()}};
    for (const char* name : {"temperature", "top_p", "reasoning_effort"}) {
      http::set_if_given(body, name, draft.sampling[name]);
    }
    if (const rd::Value& limit = draft.sampling["max_tokens"]; !limit.is_null()) {
      body[draft.tries(old_limit_name) ? "max_tokens" : "max_completion_tokens"] = limit.integer();
    }
    if (draft.tries(http::seed_extra)) {
      body["seed"] = draft.seed();
    }
    if (const rd::Json schema = http::reply_schema(draft); !schema.is_null()) {
      const rd::Json format{
          {"name", "reply"}, {"schema", schema}, {"strict", draft.tries(strictness)}};
      body["response_format"] = {{"type", "json_schema"}, {"json_schema", format}};
    }
    if (http::wants(draft, "want_logprobs") && draft.tries(http::logprobs_extra)) {
      body["logprobs"] = true;
      body["top_logprobs"] = http::likeliest_count;
    }
    body = with_extra_body(std::move(body));
    if (is_rollout(draft)) {
      body.erase("logit_bias");  // Or the user's would be merged with the policy's.
      body.merge_patch(rollout_fields(draft, server_));
    }
    // Last, since an object copies its values when it grows.
    const std::vector<http::Message> messages = http::messages_of(draft);
    if (extra_body().find("messages") == nullptr) {
      for (const http::Message& message : messages) {
        body["messages"].push_back({{"role", message.role}, {"content", content(message.parts)}});
      }
    }
    return post("/chat/completions", body);
  }

  bool mends(const http::Complaint& complaint, http::Draft& draft) const override {
    return has_lost_adapter(complaint, draft, server_);
  }

  /// `completion_tokens` includes the reasoning, except on servers whose total is then larger.
  rd::Record usage(const rd::Value& reply) const override {
    const auto count = [&](const char* name) {
      return http::count_of(http::field_of(reply["usage"], name));
    };
    const int64_t input = count("prompt_tokens");
    const int64_t output = std::max(count("completion_tokens"), count("total_tokens") - input);
    return {{"input_tokens", input}, {"output_tokens", output}};
  }

  rd::Record read(const rd::Value& reply, std::span<const uint8_t> /*linked*/) const override {
    if (http::list_of(reply["choices"]).empty()) {
      throw rd::bad_input("it has no 'choices'");
    }
    const rd::Value& choice = reply["choices"].list().front();
    const bool is_whole = ends_by_itself(http::text_of(choice["finish_reason"]));
    const rd::Record& message = choice["message"].record();
    Parts parts{.refusal = words(message["refusal"])};
    add_content(message["content"], parts);
    if (!parts.refusal.empty()) {
      throw rd::Error(RD_REFUSED, parts.refusal);
    }
    // A server that fills several of these repeats itself.
    for (const char* name : {"reasoning_content", "reasoning", "reasoning_details"}) {
      parts.reasoning = parts.reasoning.empty() ? words(message[name]) : parts.reasoning;
    }
    const rd::List& places = http::list_of(http::field_of(choice["logprobs"], "content"));
    return http::chat_outputs({parts.answer}, parts.reasoning, is_whole, logprobs(places));
  }

  rd::Record read_for(
      const http::Draft& draft,
      const rd::Value& reply,
      std::span<const uint8_t> linked) const override {
    return is_rollout(draft) && !http::list_of(reply["choices"]).empty() ? read_rollout(reply)
                                                                         : read(reply, linked);
  }

 private:
  /// A server that knows only the old name ignores the new one in silence, while a model that needs
  /// the new one says so.
  static constexpr http::Extra old_limit_name{"max_completion_tokens", ""};
  static constexpr http::Extra strictness{
      "invalid schema", "cannot be held strictly to the reply's schema"};

  /// A lone text goes as a string, which some chat templates need.
  rd::Json content(const rd::List& parts) const {
    if (parts.size() == 1 && parts.front().kind() == RD_TEXT) {
      return parts.front().text();
    }
    rd::Json list = rd::Json::array();
    for (const rd::Value& part : parts) {
      if (part.kind() == RD_TEXT) {
        list.push_back({{"type", "text"}, {"text", part.text()}});
        continue;
      }
      rd::Json image;
      const std::string scheme = "data:" + http::media_type(part.bytes()) + ";base64,";
      image["url"] = to_base64(part.bytes(), http::Alphabet::standard, scheme);
      http::set_if_given(image, "detail", option("detail"));
      list.push_back({{"type", "image_url"}, {"image_url", std::move(image)}});
    }
    return list;
  }

  struct Parts {
    std::string answer;
    std::string reasoning;
    std::string refusal;
  };

  /// False at the length limit. Throws for any other end. Servers have their own words for each.
  static bool ends_by_itself(const std::string& reason) {
    const auto is = [&](std::initializer_list<std::string_view> reasons) {
      return http::is_one_of(rd::lower_case(reason), reasons);
    };
    if (is({"stop", "eos", "eos_token", "end_turn", "stop_sequence"})) {
      return true;
    }
    if (is({"length", "model_length", "max_tokens"})) {
      return false;
    }
    if (is({"content_filter",
            "content_filtered",
            "guardrail_intervened",
            "refusal",
            "safety",
            "sensitive"})) {
      throw rd::Error(RD_REFUSED, "the service's content filter stopped the reply");
    }
    if (is({"tool_calls", "function_call"})) {
      throw rd::Error(RD_UNREADABLE, "the model called a tool, and gave no answer");
    }
    if (is({"abort", "error", "network_error", "insufficient_system_resource"})) {
      throw rd::Error(RD_TRY_AGAIN, "the server broke off the reply");
    }
    throw http::unknown_end(reason);
  }

  /// The text in a string, in a typed part, or in a list of those.
  static std::string words(const rd::Value& value) {
    std::string joined = http::text_of(value);
    for (const rd::Value& part : http::list_of(value)) {
      joined += words(part);
    }
    if (value.kind() == RD_RECORD) {
      for (const char* name : {"text", "thinking", "reasoning", "content", "summary", "refusal"}) {
        joined = joined.empty() ? words(value[name]) : joined;
      }
    }
    return joined;
  }

  static void add_content(const rd::Value& content, Parts& parts) {
    if (content.kind() != RD_LIST) {
      parts.answer = content.is_null() ? "" : content.text();
      return;
    }
    for (const rd::Value& part : content.list()) {
      const std::string type = http::text_of(http::field_of(part, "type"));
      if (type.starts_with("think") || type.starts_with("thought") ||
          type.starts_with("reasoning")) {
        parts.reasoning += words(part);
      } else if (type == "refusal") {
        parts.refusal += words(part);
      } else if (http::is_one_of(type, {"", "text", "output_text"})) {
        parts.answer += words(part);
      }
    }
  }

  static rd::Record token(const rd::Value& entry) {
    constexpr double impossible = -9999;  // OpenAI's own stand-in, as JSON has no infinity.
    const rd::Value& logp = entry["logprob"];
    return {
        {"text", http::text_of(entry["token"])},
        {"logp", logp.is_null() ? impossible : logp.number()}};
  }

  static rd::List logprobs(const rd::List& places) {
    rd::List tokens;
    for (const rd::Value& place : places) {
      rd::List likeliest;
      std::ranges::transform(
          http::list_of(place["top_logprobs"]), std::back_inserter(likeliest), token);
      rd::Record chosen = token(place);
      chosen.set("likeliest", std::move(likeliest));
      tokens.emplace_back(std::move(chosen));
    }
    return tokens;
  }

  mutable Server server_;
};

}  // namespace openai
