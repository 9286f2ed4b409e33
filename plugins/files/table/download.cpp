#include "table/download.hpp"

#include <fmt/format.h>

#include <redraft/sdk/http/retries.hpp>

#include "text.hpp"

namespace files {
namespace {

struct Body {
  int64_t max_bytes;
  rd::Bytes bytes;

  bool is_too_large() const { return std::ssize(bytes) > max_bytes; }

  static size_t append(char* data, size_t /*one*/, size_t size, void* context) {
    Body& body = *static_cast<Body*>(context);
    body.bytes.insert(body.bytes.end(), data, data + size);
    return body.is_too_large() || rd::host().cancelled() ? CURL_WRITEFUNC_ERROR : size;
  }
};

}  // namespace

Downloads::Downloads(const rd::Record& options)
    : hosts_(texts_of(options["url_hosts"])), max_bytes_(options["max_row_bytes"].integer()) {
  std::ranges::transform(hosts_, hosts_.begin(), rd::lower_case);
}

void Downloads::check(const std::string& url) const {
  const std::string host = rd::http::origin_of(url).host;
  if (host.empty()) {
    throw rd::bad_input(public_part(url) + " is not a valid URL");
  }
  if (!contains(hosts_, host) && !contains(hosts_, "*")) {
    throw rd::bad_input(
        fmt::format(
            R"({} is fetched only if the config allows it; add url_hosts = ["{}"])",
            public_part(url),
            host));
  }
}

/// Redirects are followed here, so that each new host is checked.
rd::Bytes Downloads::get(const std::string& url) const {
  constexpr int most_redirects = 10;
  constexpr rd::http::Seconds timeout(120);
  std::string next = url;
  for (int redirects = 0;; ++redirects) {
    check(next);
    rd::http::Curl curl(next);
    Body body{max_bytes_};
    curl.set(CURLOPT_WRITEFUNCTION, Body::append);
    curl.set(CURLOPT_WRITEDATA, &body);
    curl.set_timeout(timeout);
    rd::http::Response response;
    curl.describe(curl_easy_perform(curl.get()), response);
    rd::throw_if_cancelled();
    if (body.is_too_large()) {
      throw rd::bad_input(
          fmt::format(
              "{} has over {} bytes; raise 'max_row_bytes' to read it",
              public_part(url),
              max_bytes_));
    }
    if (response.ok()) {
      return std::move(body.bytes);
    }
    const char* target = nullptr;
    curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_URL, &target);
    if (target == nullptr || redirects == most_redirects) {
      const bool may_pass = response.ending == rd::http::Ending::broken ||
                            rd::http::is_passing_fault(response.status);
      throw rd::Error(
          may_pass ? RD_TRY_AGAIN : RD_BAD_INPUT,
          fmt::format("cannot fetch {} ({})", public_part(url), response.summary()));
    }
    next = target;
  }
}

std::string public_part(const std::string& url) {
  constexpr size_t longest = 200;
  std::string shown = url.substr(0, url.find_first_of("?#"));
  const size_t host = shown.find("//") + 2;
  if (const size_t at = shown.rfind('@', shown.find('/', host)); at != shown.npos && at >= host) {
    shown.erase(host, at + 1 - host);
  }
  return shown.substr(0, longest);
}

}  // namespace files
