#include "checkpoint/http.hpp"

#include <curl/curl.h>

#include <redraft/sdk/host.hpp>

namespace vlm {
namespace {

constexpr long most_redirects = 10;

class Transfer {
 public:
  Transfer(const std::string& url, const std::string& token) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "redraft");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 10L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 300L);  // A mirror may fetch a whole file before it sends a byte.
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, stop_if_cancelled);
    if (!token.empty()) {
      // libcurl keeps these credentials from any other host, port or scheme.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    const std::string certificates = environment("SSL_CERT_FILE", environment("CURL_CA_BUNDLE"));
    if (!certificates.empty()) {
      set(CURLOPT_CAINFO, certificates.c_str());
    }
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  HttpResponse perform() {
    const CURLcode code = curl_easy_perform(curl_.get());
    rd::throw_if_cancelled();
    HttpResponse response;
    if (code != CURLE_OK && code != CURLE_HTTP_RETURNED_ERROR) {
      response.failure = curl_easy_strerror(code);
      return response;
    }
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &response.status);
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(curl_.get(), CURLH_HEADER, -1, header)) != nullptr) {
      std::string name = header->name;
      std::ranges::transform(name, name.begin(), [](uint8_t c) { return std::tolower(c); });
      response.headers.emplace(name, header->value);
    }
    return response;
  }

  std::string redirect_url() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &url);
    return url != nullptr ? url : "";
  }

 private:
  static int stop_if_cancelled(void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return rd::host().cancelled() ? 1 : 0;
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

HttpResponse http_head(const std::string& url, const std::string& token) {
  Transfer transfer(url, token);
  transfer.set(CURLOPT_NOBODY, 1L);
  transfer.set(CURLOPT_TIMEOUT, 30L);
  HttpResponse response = transfer.perform();
  for (long i = 0; i < most_redirects && response.status / 100 == 3; ++i) {
    const std::string location = response.header("location");
    if (!location.starts_with("/") || location.starts_with("//")) {
      break;
    }
    transfer.set(CURLOPT_URL, transfer.redirect_url().c_str());
    response = transfer.perform();
  }
  return response;
}

HttpResponse http_get(
    const std::string& url,
    const std::string& token,
    const std::function<bool(std::string_view)>& receive) {
  using Receive = std::function<bool(std::string_view)>;
  const curl_write_callback write = [](char* data, size_t /*one*/, size_t size, void* context) {
    return (*static_cast<const Receive*>(context))({data, size}) ? size : 0;
  };
  Transfer transfer(url, token);
  transfer.set(CURLOPT_FOLLOWLOCATION, 1L);
  transfer.set(CURLOPT_MAXREDIRS, most_redirects);
  transfer.set(CURLOPT_FAILONERROR, 1L);
  transfer.set(CURLOPT_WRITEFUNCTION, write);
  transfer.set(CURLOPT_WRITEDATA, &receive);
  return transfer.perform();
}

std::string url_escape(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

std::string environment(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

}  // namespace vlm
