// One request at a time, for files of any size. Needs libcurl.
#pragma once

#include <functional>
#include <optional>
#include <redraft/sdk/http/retries.hpp>

namespace rd::http {

/// Tries a request again after a fault that may pass. Both functions throw RD_CANCELLED.
class Blocking {
 public:
  /// Takes a part of a body and its offset, which goes back to 0 when the server starts anew. It
  /// may not throw, and returns false to give up.
  using Receive = std::function<bool(uint64_t offset, std::string_view part)>;

  /// `token`, unless empty, goes to a URL's own host, to `token_host` and to no other. Without a
  /// `timeout`, a download lasts as long as bytes keep coming.
  Blocking(std::string token, std::string token_host, std::optional<Seconds> timeout)
      : token_(std::move(token)), token_host_(std::move(token_host)), timeout_(timeout) {}

  /// Follows only the redirects that the token may follow. No retry starts later than `patience`.
  Response head(const std::string& url, std::optional<Seconds> patience = {}) {
    Tries tries(patience ? patience : timeout_);
    Response response = head_once(url);
    while (wait_to_retry(response, tries)) {
      response = head_once(url);
    }
    return response;
  }

  /// Follows redirects, and passes on a successful response's body as it comes, from the byte
  /// `from` on. After a break it asks for the rest.
  Response get(const std::string& url, const Receive& receive, uint64_t from = 0) {
    Body body{receive, from};
    Tries tries(timeout_);
    while (true) {
      Response response = get_once(url, body);
      if (body.offset > from) {  // Only attempts that bring nothing new count.
        from = body.offset;
        tries = Tries(timeout_);
      }
      if (body.is_given_up || !wait_to_retry(response, tries)) {
        return response;
      }
    }
  }

 private:
  static constexpr long most_redirects = 10;

  struct Tries {
    explicit Tries(std::optional<Seconds> patience)
        : deadline(Clock::now() + patience.value_or(std::chrono::minutes(20))) {}

    Time deadline;
    int failures = 0;
  };

  struct Body {
    const Receive& receive;
    uint64_t offset;
    CURL* curl = nullptr;
    bool is_given_up = false;
  };

  static int stop_if_cancelled(void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return host().cancelled() ? 1 : 0;
  }

  static size_t write(char* data, size_t /*one*/, size_t size, void* context) {
    Body& body = *static_cast<Body*>(context);
    if (CURL* starting = std::exchange(body.curl, nullptr)) {
      long status = 0;
      curl_easy_getinfo(starting, CURLINFO_RESPONSE_CODE, &status);
      body.offset = status == 206 ? body.offset : 0;
    }
    body.is_given_up = !body.receive(body.offset, {data, size});
    body.offset += size;
    return body.is_given_up ? CURL_WRITEFUNC_ERROR : size;
  }

  Curl open(const std::string& url) const {
    Curl curl(url);
    curl.set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl.set(CURLOPT_LOW_SPEED_TIME, 300L);  // A mirror may fetch a file before it sends a byte.
    curl.set(CURLOPT_NOPROGRESS, 0L);
    curl.set(CURLOPT_XFERINFOFUNCTION, stop_if_cancelled);
    if (!token_.empty()) {
      // libcurl keeps these credentials from any other host, port or scheme.
      curl.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl.set(CURLOPT_XOAUTH2_BEARER, token_.c_str());
    }
    return curl;
  }

  bool may_have_token(const Origin& target, const Origin& asked) const {
    return target == asked ||
           (target.is_plain_https() && (target.host == asked.host || target.host == token_host_));
  }

  Response head_once(const std::string& url) {
    Curl curl = open(url);
    curl.set(CURLOPT_NOBODY, 1L);
    curl.set_timeout(timeout_.value_or(Seconds(30)));
    Response response = perform(curl);
    for (long i = 0; i < most_redirects && response.status / 100 == 3; ++i) {
      const char* target = nullptr;
      curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_URL, &target);
      if (target == nullptr || !may_have_token(origin_of(target), origin_of(url))) {
        break;
      }
      curl.set(CURLOPT_URL, target);
      response = perform(curl);
    }
    return response;
  }

  Response get_once(const std::string& url, Body& body) {
    Curl curl = open(url);
    body.curl = curl.get();
    curl.set(CURLOPT_FOLLOWLOCATION, 1L);
    curl.set(CURLOPT_MAXREDIRS, most_redirects);
    curl.set(CURLOPT_FAILONERROR, 1L);
    curl.set(CURLOPT_WRITEFUNCTION, write);
    curl.set(CURLOPT_WRITEDATA, &body);
    if (body.offset > 0) {
      curl.set(CURLOPT_RANGE, (std::to_string(body.offset) + "-").c_str());
    }
    if (timeout_) {
      curl.set_timeout(*timeout_);
    }
    return perform(curl);
  }

  Response perform(const Curl& curl) {
    const CURLcode code = curl_easy_perform(curl.get());
    throw_if_cancelled();
    Response response;
    curl.describe(code, response);
    has_reached_ = has_reached_ || response.ending != Ending::unreachable;
    return response;
  }

  /// Returns false at once when there is to be no retry. A machine that is offline does not wait.
  bool wait_to_retry(const Response& response, Tries& tries) const {
    constexpr int most_retries = 5;
    constexpr Seconds first_delay(0.5);
    const bool is_busy = is_passing_fault(response.status);
    const Seconds wait =
        is_busy ? std::max(first_delay * std::exp2(tries.failures), asked_wait(response))
                : first_delay;
    if ((!is_busy && response.ending == Ending::whole) || !has_reached_ ||
        ++tries.failures > most_retries || Clock::now() + wait > tries.deadline) {
      return false;
    }
    if (wait > least_logged_wait) {
      log(origin_of(response.url).host + ": trying again in " + in_seconds(wait) + " after " +
          response.summary());
    }
    sleep_for(wait);
    return true;
  }

  std::string token_;
  std::string token_host_;
  std::optional<Seconds> timeout_;
  bool has_reached_ = false;
};

}  // namespace rd::http
