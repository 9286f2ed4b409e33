// Many HTTP transfers at once on one thread, over connections that are kept. Needs libcurl.
#pragma once

#include <curl/curl.h>

#include <chrono>
#include <map>
#include <redraft/cxx/value.hpp>

namespace rd::http {

using Seconds = std::chrono::duration<double>;

struct FormField {
  std::string name;
  Value value;  ///< Text, or the bytes of a PNG file.
};

/// A POST of `json` or `form`, or with neither a GET.
struct Request {
  std::string url;
  std::string json;
  std::vector<FormField> form;

  /// Such as "Authorization: Bearer ...". With no JSON and no form, it is never sent.
  std::string key_header;

  bool is_get() const { return json.empty() && form.empty(); }
};

enum class Ending { whole, unreachable, broken, timed_out, too_large };

struct Response {
  Ending ending = Ending::whole;
  std::string reason;  ///< Why it is not whole.
  long status = 0;
  std::map<std::string, std::string> headers;  ///< With names in lower case.
  std::string body;

  bool ok() const { return ending == Ending::whole && status / 100 == 2; }

  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

inline std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](uint8_t letter) { return std::tolower(letter); });
  return text;
}

/// Owns one of libcurl's objects.
template <class Object, auto Free>
using Owned = std::unique_ptr<Object, std::integral_constant<decltype(Free), Free>>;

/// One attempt at a request, which must outlive it. Destroying it abandons the attempt.
class Transfer {
 public:
  Transfer(CURLM* multi, const Request& request, Seconds timeout, size_t most_bytes)
      : multi_(multi), most_bytes_(most_bytes) {
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "redraft");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_ACCEPT_ENCODING, "");
    set(CURLOPT_CONNECTTIMEOUT, 15L);
    set(CURLOPT_TIMEOUT_MS, std::chrono::ceil<std::chrono::milliseconds>(timeout).count());
    set(CURLOPT_WRITEFUNCTION, receive);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_PRIVATE, this);
    if (const char* certificates = std::getenv("SSL_CERT_FILE")) {
      set(CURLOPT_CAINFO, certificates);
    }
    // A request either carries the key or follows redirects, so the key cannot be led elsewhere.
    if (request.is_get()) {
      set(CURLOPT_FOLLOWLOCATION, 1L);
    } else {
      post(request);
    }
    curl_multi_add_handle(multi_, curl_.get());
  }

  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { curl_multi_remove_handle(multi_, curl_.get()); }

  bool is_done() const { return done_; }
  Response take_response() { return std::move(response_); }

  void finish(CURLcode code) {
    done_ = true;
    if (code != CURLE_OK) {
      response_.ending = ending_of(code);
      response_.reason = curl_easy_strerror(code);
      return;
    }
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &response_.status);
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(curl_.get(), CURLH_HEADER, -1, header)) != nullptr) {
      response_.headers.emplace(lower_case(header->name), header->value);
    }
  }

 private:
  template <class Setting>
  void set(CURLoption option, Setting setting) {
    curl_easy_setopt(curl_.get(), option, setting);
  }

  void add_header(const char* line) { headers_.reset(curl_slist_append(headers_.release(), line)); }

  void post(const Request& request) {
    add_header("Accept: application/json");
    add_header("Expect:");  // Or a large body waits for leave that some servers never give.
    if (!request.key_header.empty()) {
      add_header(request.key_header.c_str());
    }
    if (request.form.empty()) {
      add_header("Content-Type: application/json");
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.json.size()));
      set(CURLOPT_POSTFIELDS, request.json.data());
    } else {
      form_.reset(curl_mime_init(curl_.get()));
      for (const FormField& field : request.form) {
        add_part(field);
      }
      set(CURLOPT_MIMEPOST, form_.get());
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  void add_part(const FormField& field) {
    curl_mimepart* part = curl_mime_addpart(form_.get());
    curl_mime_name(part, field.name.c_str());
    if (field.value.kind() == RD_TEXT) {
      curl_mime_data(part, field.value.text().data(), field.value.text().size());
      return;
    }
    const Bytes& file = field.value.bytes();
    curl_mime_data(part, reinterpret_cast<const char*>(file.data()), file.size());
    curl_mime_filename(part, "picture.png");
    curl_mime_type(part, "image/png");
  }

  Ending ending_of(CURLcode code) const {
    long bytes_sent = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_REQUEST_SIZE, &bytes_sent);
    if (overflowed_) {
      return Ending::too_large;
    }
    if (bytes_sent == 0 || code == CURLE_COULDNT_CONNECT) {
      return Ending::unreachable;
    }
    return code == CURLE_OPERATION_TIMEDOUT ? Ending::timed_out : Ending::broken;
  }

  static size_t receive(char* data, size_t /*one*/, size_t size, void* context) noexcept {
    auto& self = *static_cast<Transfer*>(context);
    self.overflowed_ = self.response_.body.size() + size > self.most_bytes_;
    if (self.overflowed_) {
      return CURL_WRITEFUNC_ERROR;
    }
    self.response_.body.append(data, size);
    return size;
  }

  CURLM* multi_;
  size_t most_bytes_;
  Owned<curl_slist, curl_slist_free_all> headers_;
  Owned<curl_mime, curl_mime_free> form_;
  Owned<CURL, curl_easy_cleanup> curl_{curl_easy_init()};
  Response response_;
  bool overflowed_ = false;
  bool done_ = false;
};

class Transfers {
 public:
  Transfers(Seconds timeout, size_t most_bytes) : timeout_(timeout), most_bytes_(most_bytes) {
    // By default libcurl closes idle connections as a batch drains, just before the next needs
    // them.
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, 4096L);
  }

  std::unique_ptr<Transfer> start(const Request& request) {
    return std::make_unique<Transfer>(multi_.get(), request, timeout_, most_bytes_);
  }

  /// Waits until a transfer can move or `wake` is called, but at most `patience`; then moves all.
  void advance(Seconds patience) {
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(patience).count();
    curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(milliseconds), nullptr);
    int count = 0;
    if (const CURLMcode code = curl_multi_perform(multi_.get(), &count); code != CURLM_OK) {
      throw Error(RD_FATAL, curl_multi_strerror(code));
    }
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      Transfer* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      transfer->finish(message->data.result);
    }
  }

  /// [any thread]
  void wake() { curl_multi_wakeup(multi_.get()); }

 private:
  Seconds timeout_;
  size_t most_bytes_;
  Owned<CURLM, curl_multi_cleanup> multi_{curl_multi_init()};
};

}  // namespace rd::http
