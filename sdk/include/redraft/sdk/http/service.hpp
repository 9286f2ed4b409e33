// What each response means for its item, and what it teaches about the service.
#pragma once

#include <optional>
#include <redraft/sdk/http/api.hpp>
#include <redraft/sdk/http/retries.hpp>

namespace rd::http {

/// One item, from its first request to its outputs.
struct Job {
  bool may_be_billed() const { return !reply.is_null() || lost_attempts > 0; }

  Draft draft;
  Retries::Tries tries;
  Request request;
  Value reply;                ///< Set once the service has answered, and so has been paid.
  int64_t lost_attempts = 0;  ///< They brought no reply, but may have been paid for too.
};

/// The request must be written again.
struct Rewrite {};

/// The job's request is to be sent after this long.
struct Send {
  Seconds wait;
};

using Step = std::variant<Record, Rewrite, Send>;

class Service {
 public:
  Service(const Record& options, std::unique_ptr<const Api> api)
      : api_(std::move(api)),
        model_(options["model"].text()),
        reply_limit_(Json(options["max_reply_mb"].number()).dump()),
        retries_(options) {}

  const Api& api() const { return *api_; }

  Job begin(Item item, Pictures& pictures) const {
    const Retries::Tries tries = retries_.begin(item.seed);
    Record sampling = item.sampling;
    return {{std::move(item), std::move(sampling), pictures, rejected_}, tries};
  }

  /// The job's outputs, or its next step. Throws the item's failure, or RD_FATAL.
  Step receive(Job& job, const Response& response) {
    if (response.ending == Ending::too_large) {
      job.lost_attempts += job.reply.is_null() ? 1 : 0;
      throw bad_input(
          "the reply is over the limit of " + reply_limit_ + " MB, which 'max_reply_mb' sets");
    }
    if (!job.reply.is_null()) {
      return receive_linked(job, response);
    }
    if (response.ending != Ending::whole) {
      return retry(job, {response, describe(response), {}});
    }
    retries_.note_contact();
    const Value reply = parse_json(response.body);
    if (!response.ok() || !field_of(reply, "error").is_null()) {
      return receive_complaint(job, response, reply);
    }
    if (reply.kind() != RD_RECORD) {
      return retry(job, {response, "the reply is not a JSON object: " + response.body, {}});
    }
    retries_.note_success();
    remember_rejections(job.draft);
    job.reply = reply;
    if (std::string link = api_->link(reply); !link.empty()) {
      job.request = {std::move(link)};
      job.tries = retries_.begin(job.draft.item.seed);
      return Send{};
    }
    return read(job, {});
  }

  void note_silence(Seconds time) const {
    log(model_ + ": no reply from " + api_->endpoint().url() + " for " + in_seconds(time) +
        "; still waiting, for at most 'timeout'");
  }

  /// `outputs`, with what the job was billed for, and the sizes of the pictures that it sent.
  Record with_usage(const Job& job, Record outputs = {}) const {
    Record usage = job.reply.is_null() ? Record() : api_->usage(job.reply);
    if (job.lost_attempts > 0) {
      usage.set("lost_attempts", job.lost_attempts);
    }
    if (job.may_be_billed()) {
      outputs.set("usage", std::move(usage));
    }
    if (!job.draft.picture_sizes.empty()) {
      outputs.set("picture_sizes", job.draft.picture_sizes);
    }
    return outputs;
  }

 private:
  Record read(const Job& job, std::string_view linked) {
    constexpr int most_damaged_in_a_row = 16;
    try {
      const Record outputs = api_->read_for(
          job.draft, job.reply, {reinterpret_cast<const uint8_t*>(linked.data()), linked.size()});
      damaged_in_a_row_ = 0;
      return api_->secrets().hide_in(outputs).record();
    } catch (const Error& error) {
      if (error.status() != RD_BAD_INPUT) {
        throw;
      }
      const std::string message = std::string("the service's reply is damaged: ") + error.what();
      if (++damaged_in_a_row_ >= most_damaged_in_a_row) {
        throw Error(RD_FATAL, message + "; so were those before it, so check 'base_url'");
      }
      // Not RD_UNREADABLE: that is the model's doing, and can be scored against it.
      throw Error(RD_TRY_AGAIN, message);
    }
  }

  /// The link is not the service, so nothing that happens there ends the run. Its address is
  /// often signed, and stays out of messages.
  Step receive_linked(Job& job, const Response& response) {
    if (response.ok()) {
      return read(job, response.body);
    }
    const std::string message =
        "cannot download the file that the reply links to: " + response.summary();
    if (response.status / 100 == 4 && response.status != 429) {
      throw Error(RD_TRY_AGAIN, message);
    }
    try {
      Retries apart = retries_;
      return Send{apart.wait_after({response, message, asked_wait(response)}, job.tries)};
    } catch (const Error& error) {
      throw Error(RD_TIMED_OUT, error.what());
    }
  }

  Step receive_complaint(Job& job, const Response& response, const Value& reply) {
    const Complaint complaint(response, reply);
    if (api_->mends(complaint, job.draft)) {
      job.draft.tried.clear();
      return Rewrite{};
    }
    const auto named = std::ranges::find_if(
        job.draft.tried, [&](const Extra& extra) { return complaint.mentions({extra.phrase}); });
    if (named != job.draft.tried.end() && (complaint.is_about_body() || complaint.status == 403)) {
      job.draft.rejected.push_back(*named);
      job.draft.tried.clear();
      return Rewrite{};
    }
    const rd_status status = api_->classify(complaint);
    const std::string message = response.summary() + ": " + complaint.message + advice(response);
    if (status == RD_TRY_AGAIN ||
        (status == RD_BAD_INPUT && response.header("x-should-retry") == "true")) {
      const Seconds asked = std::max(asked_wait(response), api_->asked_wait(complaint));
      return retry(job, {response, message, asked});
    }
    if (status == RD_CUT_OFF || (status != RD_FATAL && counts_tokens(reply))) {
      job.reply = reply.kind() == RD_RECORD ? reply : Record();  // The model has worked on it.
    }
    throw Error(status, message);
  }

  bool counts_tokens(const Value& reply) const {
    const auto is_counted = [](const Record::Field& field) { return count_of(field.second) > 0; };
    return reply.kind() == RD_RECORD && std::ranges::any_of(api_->usage(reply), is_counted);
  }

  Send retry(Job& job, const FailedAttempt& attempt) {
    constexpr std::chrono::seconds log_interval(30);
    job.lost_attempts += may_be_billed(attempt.response) ? 1 : 0;
    const Seconds wait = retries_.wait_after(attempt, job.tries);
    if (wait > least_logged_wait && Clock::now() > quiet_until_) {
      const std::string why = api_->secrets().printable(attempt.message);
      log(model_ + ": trying again in " + in_seconds(wait) + " after " + why);
      quiet_until_ = Clock::now() + log_interval;
    }
    return {wait};
  }

  /// A complaint may only have quoted the request, so it is believed once leaving out has helped.
  void remember_rejections(const Draft& draft) {
    for (const Extra& extra : draft.rejected) {
      if (std::ranges::count(rejected_, extra) > 0) {
        continue;
      }
      rejected_.push_back(extra);
      if (!extra.warning.empty()) {
        warn("the model " + model_ + " " + std::string(extra.warning) + "; going on without");
      }
    }
  }

  std::string describe(const Response& response) const {
    const std::string& url = api_->endpoint().url();
    switch (response.ending) {
      case Ending::unreachable:
        return "cannot reach " + url + ": " + response.reason +
               "; check 'base_url', and that the server is running";
      case Ending::timed_out:
        return "no reply from " + url + " within 'timeout'";
      default:
        return "the connection to " + url + " broke: " + response.reason;
    }
  }

  std::string advice(const Response& response) const {
    if (response.status / 100 == 3) {
      const std::string target = response.header("location");
      return " (a redirect to " + target.substr(0, target.find('?')) +
             ", which is not followed; correct 'base_url')";
    }
    if (response.status == 401) {
      return " (" + api_->endpoint().key_advice() + ")";
    }
    return response.status == 404 ? " (check 'model' and 'base_url')" : "";
  }

  std::unique_ptr<const Api> api_;
  std::string model_;
  std::string reply_limit_;
  Retries retries_;
  std::vector<Extra> rejected_;
  int damaged_in_a_row_ = 0;
  Clock::time_point quiet_until_;
};

}  // namespace rd::http
