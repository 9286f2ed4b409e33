// What every HTTP transfer has in common. Needs libcurl.
#pragma once

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>
#include <memory>
#include <redraft/cxx/text.hpp>
#include <string>

namespace rd::http {

using Seconds = std::chrono::duration<double>;
using Clock = std::chrono::steady_clock;
using Time = std::chrono::time_point<Clock, Seconds>;

enum class Ending { whole, unreachable, broken, timed_out, too_large };

struct Response {
  Ending ending = Ending::whole;
  std::string reason;  ///< Why it is not whole.
  long status = 0;
  std::map<std::string, std::string> headers;  ///< With names in lower case.
  std::string body;
  std::string url;  ///< The last that was asked for.

  bool ok() const { return ending == Ending::whole && status / 100 == 2; }

  /// "HTTP 404", or why no status came.
  std::string summary() const { return status == 0 ? reason : "HTTP " + std::to_string(status); }

  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

/// An environment variable's value, or `fallback` when it is unset or empty.
inline std::string environment(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

/// Owns one of libcurl's objects.
template <class Object, auto Free>
using Owned = std::unique_ptr<Object, std::integral_constant<decltype(Free), Free>>;

inline std::string url_escape(const std::string& text) {
  const Owned<char, curl_free> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())));
  return escaped.get();
}

/// In lower case. All is empty for what is not a URL.
struct Origin {
  std::string scheme;
  std::string host;
  std::string port;

  bool is_plain_https() const { return scheme == "https" && port == "443"; }
  bool operator==(const Origin&) const = default;
};

inline Origin origin_of(const std::string& url) {
  const Owned<CURLU, curl_url_cleanup> parsed(curl_url());
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) {
    return {};
  }
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const Owned<char, curl_free> owned(text);
    return lower_case(owned ? text : "");
  };
  return {part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT)};
}

/// One of libcurl's easy handles.
class Curl {
 public:
  explicit Curl(const std::string& url) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "redraft");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 15L);
    const std::string certificates = environment("SSL_CERT_FILE", environment("CURL_CA_BUNDLE"));
    if (!certificates.empty()) {
      set(CURLOPT_CAINFO, certificates.c_str());
    }
  }

  CURL* get() const { return handle_.get(); }

  template <class Setting>
  void set(CURLoption option, Setting setting) {
    curl_easy_setopt(get(), option, setting);
  }

  /// For the whole transfer.
  void set_timeout(Seconds timeout) {
    set(CURLOPT_TIMEOUT_MS, std::chrono::ceil<std::chrono::milliseconds>(timeout).count());
  }

  /// Fills in all but the body, once the transfer has ended with `code`.
  void describe(CURLcode code, Response& response) const {
    if (code != CURLE_OK && code != CURLE_HTTP_RETURNED_ERROR) {
      response.ending = ending_of(code);
      response.reason = curl_easy_strerror(code);
      return;
    }
    curl_easy_getinfo(get(), CURLINFO_RESPONSE_CODE, &response.status);
    const char* url = nullptr;
    curl_easy_getinfo(get(), CURLINFO_EFFECTIVE_URL, &url);
    response.url = url != nullptr ? url : "";
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(get(), CURLH_HEADER, -1, header)) != nullptr) {
      response.headers.emplace(lower_case(header->name), header->value);
    }
  }

 private:
  Ending ending_of(CURLcode code) const {
    long bytes_sent = 0;
    curl_easy_getinfo(get(), CURLINFO_REQUEST_SIZE, &bytes_sent);
    if (bytes_sent == 0 || code == CURLE_COULDNT_CONNECT) {
      return Ending::unreachable;
    }
    return code == CURLE_OPERATION_TIMEDOUT ? Ending::timed_out : Ending::broken;
  }

  Owned<CURL, curl_easy_cleanup> handle_{curl_easy_init()};
};

}  // namespace rd::http
