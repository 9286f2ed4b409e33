// One request at a time, for files of any size. Needs libcurl.
#pragma once

#include <functional>
#include <optional>
#include <redraft/sdk/host.hpp>
#include <redraft/sdk/http/curl.hpp>

namespace rd::http {

/// Makes one attempt at each request. Both functions throw RD_CANCELLED.
class Blocking {
 public:
  using Receive = std::function<bool(std::string_view)>;

  /// `token`, unless empty, goes to a URL's own host and to no other. Without a `timeout`, a
  /// download lasts as long as bytes keep coming.
  Blocking(std::string token, std::optional<Seconds> timeout)
      : token_(std::move(token)), timeout_(timeout) {}

  /// Follows only the redirects that are relative, and so stay on the host.
  Response head(const std::string& url) const {
    Curl curl = open(url);
    curl.set(CURLOPT_NOBODY, 1L);
    curl.set_timeout(timeout_.value_or(Seconds(30)));
    Response response = perform(curl);
    for (long i = 0; i < most_redirects && response.status / 100 == 3; ++i) {
      const std::string location = response.header("location");
      const char* target = nullptr;
      curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_URL, &target);
      if (target == nullptr || !location.starts_with("/") || location.starts_with("//")) {
        break;
      }
      curl.set(CURLOPT_URL, target);
      response = perform(curl);
    }
    return response;
  }

  /// Follows redirects, and passes on a successful response's body as it comes. `receive` may not
  /// throw, and returns false to give up.
  Response get(const std::string& url, const Receive& receive) const {
    const curl_write_callback write = [](char* data, size_t /*one*/, size_t size, void* context) {
      return (*static_cast<const Receive*>(context))({data, size}) ? size : 0;
    };
    Curl curl = open(url);
    curl.set(CURLOPT_FOLLOWLOCATION, 1L);
    curl.set(CURLOPT_MAXREDIRS, most_redirects);
    curl.set(CURLOPT_FAILONERROR, 1L);
    curl.set(CURLOPT_WRITEFUNCTION, write);
    curl.set(CURLOPT_WRITEDATA, &receive);
    if (timeout_) {
      curl.set_timeout(*timeout_);
    }
    return perform(curl);
  }

 private:
  static constexpr long most_redirects = 10;

  static int stop_if_cancelled(void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return host().cancelled() ? 1 : 0;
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

  static Response perform(const Curl& curl) {
    const CURLcode code = curl_easy_perform(curl.get());
    throw_if_cancelled();
    Response response;
    curl.describe(code, response);
    return response;
  }

  std::string token_;
  std::optional<Seconds> timeout_;
};

}  // namespace rd::http
