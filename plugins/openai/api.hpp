// What OpenAI's endpoints share: the key, and the meaning of errors.
#pragma once

#include <redraft/sdk/http/api.hpp>

namespace openai {

namespace http = rd::http;

class Api : public http::Api {
 public:
  explicit Api(const rd::Record& options)
      : http::Api(options, "api.openai.com", "Authorization: Bearer "), options_(options) {}

  rd_status classify(const http::Complaint& complaint) const final {
    if (is_one_of(
            complaint,
            {"moderation_blocked",
             "content_policy_violation",
             "content_filter",
             "invalid_prompt"})) {
      return RD_REFUSED;
    }
    if (is_one_of(
            complaint,
            {"insufficient_quota",
             "billing_hard_limit_reached",
             "billing_not_active",
             "invalid_api_key",
             "model_not_found"}) ||
        complaint.mentions(
            {"image input is not supported",
             "not a multimodal model",
             "only supported by certain models"})) {
      return RD_FATAL;
    }
    // These may come as a 429 or a 500, or blame `max_tokens`, but a shorter input would work.
    if (complaint.mentions(
            {"context length", "context size", "context window", "request too large"})) {
      return RD_BAD_INPUT;
    }
    if (complaint.is_about_body() && blames_a_setting(complaint)) {
      return RD_FATAL;
    }
    return http::Api::classify(complaint);
  }

 protected:
  const rd::Value& option(std::string_view name) const { return options_[name]; }

 private:
  static bool is_one_of(
      const http::Complaint& complaint, std::initializer_list<std::string_view> codes) {
    return std::ranges::count(codes, complaint.text("code")) > 0 ||
           std::ranges::count(codes, complaint.text("type")) > 0;
  }

  /// OpenAI names the field at fault. Other servers only mention it.
  bool blames_a_setting(const http::Complaint& complaint) const {
    if (const std::string field = complaint.text("param"); !field.empty()) {
      const auto starts = [&](std::string_view input) { return field.starts_with(input); };
      const std::array inputs{"messages", "prompt", "image", "mask", "input_t"};
      return std::ranges::none_of(inputs, starts);
    }
    const auto is_mentioned = [&](const rd::Record::Field& field) {
      const bool is_a_plain_word = field.first.find('_') == std::string::npos;
      return !is_a_plain_word && complaint.mentions({field.first});
    };
    return std::ranges::any_of(extra_body(), is_mentioned) || complaint.mentions(
                                                                  {"temperature",
                                                                   "top_p",
                                                                   "max_tokens",
                                                                   "reasoning_effort",
                                                                   "response_format",
                                                                   "unrecognized request argument",
                                                                   "invalid model"});
  }

  rd::Record options_;
};

}  // namespace openai
