// Many HTTP transfers at once on one thread, over connections that are kept. Needs libcurl.
#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <redraft/cxx/value.hpp>
#include <redraft/sdk/http/curl.hpp>
#include <redraft/sdk/http/pictures.hpp>
#include <system_error>

namespace rd::http {

struct FormField {
  std::string name;
  Value value;  ///< Text, or the bytes of a picture's file.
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

/// One attempt at a request, which must outlive it. Destroying it abandons the attempt.
class Transfer {
 public:
  Transfer(CURLM* multi, const Request& request, Seconds timeout, size_t most_bytes)
      : multi_(multi), most_bytes_(most_bytes), curl_(request.url) {
    curl_.set_timeout(timeout);
    curl_.set(CURLOPT_ACCEPT_ENCODING, "");
    curl_.set(CURLOPT_WRITEFUNCTION, receive);
    curl_.set(CURLOPT_WRITEDATA, this);
    curl_.set(CURLOPT_PRIVATE, this);
    // A request either carries the key or follows redirects, so the key cannot be led elsewhere.
    if (request.is_get()) {
      curl_.set(CURLOPT_FOLLOWLOCATION, 1L);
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
    curl_.describe(code, response_);
    if (overflowed_) {
      response_.ending = Ending::too_large;
    }
  }

 private:
  void add_header(const char* line) { headers_.reset(curl_slist_append(headers_.release(), line)); }

  void post(const Request& request) {
    add_header("Accept: application/json");
    add_header("Expect:");  // Or a large body waits for leave that some servers never give.
    if (!request.key_header.empty()) {
      add_header(request.key_header.c_str());
    }
    if (request.form.empty()) {
      add_header("Content-Type: application/json");
      curl_.set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.json.size()));
      curl_.set(CURLOPT_POSTFIELDS, request.json.data());
    } else {
      form_.reset(curl_mime_init(curl_.get()));
      for (const FormField& field : request.form) {
        add_part(field);
      }
      curl_.set(CURLOPT_MIMEPOST, form_.get());
    }
    curl_.set(CURLOPT_HTTPHEADER, headers_.get());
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
    curl_mime_filename(part, ("picture." + format_of(file)).c_str());
    curl_mime_type(part, media_type(file).c_str());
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
  Curl curl_;
  Response response_;
  bool overflowed_ = false;
  bool done_ = false;
};

/// libcurl is told which sockets are ready, since it would otherwise try every one on every turn.
class Transfers {
 public:
  Transfers(Seconds timeout, size_t most_bytes) : timeout_(timeout), most_bytes_(most_bytes) {
    // By default libcurl closes idle connections as a batch drains, just before the next needs
    // them.
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, 4096L);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, watch);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
    watch(nullptr, wakeup_.fd, CURL_POLL_IN, this, nullptr);
  }

  std::unique_ptr<Transfer> start(const Request& request) {
    return std::make_unique<Transfer>(multi_.get(), request, timeout_, most_bytes_);
  }

  /// Waits until a transfer can move or `wake` is called, but at most `timeout`; then moves all.
  void advance(Seconds timeout) {
    const long longest = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
    long until_due = -1;
    curl_multi_timeout(multi_.get(), &until_due);
    const long wait = until_due < 0 ? longest : std::min(until_due, longest);
    std::array<epoll_event, 64> events{};
    const int ready = epoll_wait(epoll_.fd, events.data(), events.size(), static_cast<int>(wait));
    for (const epoll_event& event : std::span(events).first(std::max(ready, 0))) {
      if (eventfd_t times = 0; event.data.fd == wakeup_.fd) {
        eventfd_read(wakeup_.fd, &times);
      } else {
        act_on(event.data.fd);
      }
    }
    act_on(CURL_SOCKET_TIMEOUT);
    int count = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      Transfer* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      transfer->finish(message->data.result);
    }
  }

  /// [any thread]
  void wake() const { eventfd_write(wakeup_.fd, 1); }

 private:
  struct Descriptor {
    explicit Descriptor(int opened) : fd(opened) {
      if (fd < 0) {
        throw Error(RD_FATAL, std::generic_category().message(errno));
      }
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { close(fd); }

    int fd;
  };

  static int watch(CURL* /*curl*/, curl_socket_t socket, int what, void* self, void* /*own*/) {
    const int epoll = static_cast<Transfers*>(self)->epoll_.fd;
    const uint32_t in = (what & CURL_POLL_IN) != 0 ? uint32_t{EPOLLIN} : 0;
    const uint32_t out = (what & CURL_POLL_OUT) != 0 ? uint32_t{EPOLLOUT} : 0;
    epoll_event event{in | out, {.fd = socket}};
    epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
    return event.events != 0 ? epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event) : 0;
  }

  void act_on(curl_socket_t socket) {
    int running = 0;
    if (const CURLMcode code = curl_multi_socket_action(multi_.get(), socket, 0, &running);
        code != CURLM_OK) {
      throw Error(RD_FATAL, curl_multi_strerror(code));
    }
  }

  Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor wakeup_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Seconds timeout_;
  size_t most_bytes_;
  Owned<CURLM, curl_multi_cleanup> multi_{curl_multi_init()};
};

}  // namespace rd::http
