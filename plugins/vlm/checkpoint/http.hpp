#pragma once

#include <functional>
#include <map>
#include <string>

namespace vlm {

struct HttpResponse {
  long status = 0;      ///< 0 when no whole response came.
  std::string failure;  ///< Why none came.

  /// With names in lower case.
  std::map<std::string, std::string> headers;

  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

// `token`, unless empty, goes to the URL's own host and to no other. Both throw RD_CANCELLED.

/// Follows only the redirects that are relative, and so stay on the host.
HttpResponse http_head(const std::string& url, const std::string& token);

/// Follows redirects, and passes on a successful response's body as it comes. `receive` may not
/// throw, and returns false to give up.
HttpResponse http_get(
    const std::string& url,
    const std::string& token,
    const std::function<bool(std::string_view)>& receive);

std::string url_escape(const std::string& text);

/// An environment variable's value, or `fallback` when it is unset or empty.
std::string environment(const char* name, const std::string& fallback = "");

}  // namespace vlm
