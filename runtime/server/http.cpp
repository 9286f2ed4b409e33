#include "server/http.hpp"

#include <fmt/format.h>
#include <httplib.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/asio/ip/address.hpp>
#include <redraft/cxx/suggest.hpp>

#include "base/digest.hpp"
#include "base/json.hpp"
#include "base/limit.hpp"
#include "server/messages.hpp"
#include "server/openapi.hpp"

namespace redraft::server {

namespace {

using namespace std::chrono_literals;

/// A connection holds a thread, so some are left over to say that the queue is full.
constexpr size_t threads = 512;
constexpr int64_t most_requests = 384;

/// Times the limit on one body.
constexpr int64_t most_queued_bodies = 16;

/// A part of what the server holds at once, for as long as a request lasts.
class Claim {
 public:
  Claim(std::atomic<int64_t>& held, int64_t amount, int64_t most, const char* unit)
      : held_(held), amount_(amount) {
    if (const int64_t before = held.fetch_add(amount); before > 0 && before + amount > most) {
      held -= amount;
      throw Rejection(429, fmt::format("the queue holds {} {} at most; try again", most, unit));
    }
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { held_ -= amount_; }

 private:
  std::atomic<int64_t>& held_;
  int64_t amount_;
};

bool is_loopback(const std::string& host) {
  boost::system::error_code is_a_name;
  const auto address = boost::asio::ip::make_address(host, is_a_name);
  return is_a_name ? boost::iequals(host, "localhost") : address.is_loopback();
}

/// From "name:80" or "[::1]:80".
std::string without_port(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                               : host.substr(0, host.find(':'));
}

void reply(httplib::Response& response, int status, std::string json) {
  response.status = status;
  response.set_content(std::move(json), "application/json");
  if (status == 401) {
    response.set_header("WWW-Authenticate", "Bearer");
  } else if (status == 429) {
    response.set_header("Retry-After", "1");
  }
}

void reject(httplib::Response& response, int status, const std::string& message) {
  reply(response, status, to_json(Record{{"error", message}}));
}

void on_exception(
    const httplib::Request& /*request*/,
    httplib::Response& response,
    const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Rejection& rejection) {
    reject(response, rejection.status, rejection.what());
  } catch (const std::exception& error) {
    reject(response, 500, error.what());
  }
}

/// For what the library turns away itself.
void on_error(const httplib::Request& request, httplib::Response& response) {
  if (!response.body.empty()) {
    return;
  }
  const bool is_graph = request.path.starts_with("/v1/graphs/");
  if (is_graph || request.path == "/health" || request.path == "/v1/usage") {
    const char* allowed = is_graph ? "POST" : "GET";
    if (request.method != allowed) {
      response.status = 405;
      response.set_header("Allow", allowed);
    }
  }
  reject(
      response,
      response.status,
      fmt::format("{}; /openapi.json has the endpoints", httplib::status_message(response.status)));
}

const ServedGraph& graph_named(const Service& service, std::string_view name) {
  std::vector<std::string> names;
  for (const ServedGraph* graph : service.graphs()) {
    if (names.emplace_back(graph->graph().name) == name) {
      return *graph;
    }
  }
  throw Rejection(
      404, fmt::format("there is no graph '{}'{}", name, rd::did_you_mean(name, names)));
}

/// The most that the body can be, before it is read.
int64_t stated_size(const httplib::Request& request) {
  const auto most = static_cast<size_t>(limits::request_bytes.value());
  const size_t size = request.has_header("Transfer-Encoding")
                          ? most
                          : request.get_header_value_u64("Content-Length");
  if (size > most) {
    throw Rejection(413, "the body is " + limits::request_bytes.excess());
  }
  return static_cast<int64_t>(size);
}

std::string read_body(const httplib::ContentReader& reader, const httplib::Response& response) {
  std::string body;
  const auto append = [&](const char* data, size_t size) {
    body.append(data, size);
    return true;
  };
  if (!reader(append)) {
    throw response.status == 413 ? Rejection(413, "the body is " + limits::request_bytes.excess())
                                 : Rejection(400, "the body is cut off, or compressed");
  }
  return body;
}

}  // namespace

HttpServer::HttpServer(const std::string& host, int port, std::string token)
    : http_(std::make_unique<httplib::Server>()), token_(std::move(token)) {
  if (token_.empty() && !is_loopback(host)) {
    throw UsageError(
        {"--host " + host},
        "others could reach this address and spend your keys; set REDRAFT_TOKEN to a secret that "
        "they must send");
  }
  http_->new_task_queue = [] { return new httplib::ThreadPool(threads, threads, threads); };
  http_->set_tcp_nodelay(true);
  http_->set_keep_alive_max_count(1000);
  http_->set_payload_max_length(limits::request_bytes.value());
  // The library's own choice would let a second server share the port, and half of the requests.
  http_->set_socket_options(
      [](int socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  const int bound = port == 0 ? http_->bind_to_any_port(host) : port;
  if (bound < 0 || (port != 0 && !http_->bind_to_port(host, port))) {
    throw UsageError(
        {"redraft serve"},
        fmt::format(
            "cannot listen on port {} of {}: it is taken, or that is not this machine; choose "
            "another with --port or --host",
            port,
            host));
  }
  const bool has_colons = host.find(':') != std::string::npos;
  url_ = fmt::format("http://{}:{}", has_colons ? "[" + host + "]" : host, bound);
}

HttpServer::~HttpServer() = default;

/// A browser marks what a page sends. A page whose own name was pointed at this machine is known by
/// that name.
void HttpServer::admit(const httplib::Request& request) const {
  if (request.has_header("Origin") ||
      request.get_header_value("Sec-Fetch-Site", "none") != "none") {
    throw Rejection(403, "a web page may not call this server");
  }
  if (token_.empty() && !is_loopback(without_port(request.get_header_value("Host")))) {
    throw Rejection(403, "without REDRAFT_TOKEN, the server answers only as localhost");
  }
  // By their digests, so that the time taken tells nothing.
  if (!token_.empty() && request.path != "/health" &&
      digest(request.get_header_value("Authorization")) != digest("Bearer " + token_)) {
    throw Rejection(401, "send the server's REDRAFT_TOKEN, as Authorization: Bearer TOKEN");
  }
}

void HttpServer::route(Service& service) {
  using httplib::Request;
  using httplib::Response;
  http_->set_exception_handler(on_exception);
  http_->set_error_handler(on_error);
  http_->set_pre_routing_handler([this](const Request& request, Response& response) {
    try {
      admit(request);
      // The library would read the body of a request that no route takes.
      if (request.method != "POST" || !request.path.starts_with("/v1/graphs/")) {
        if (request.method != "GET" || request.has_header("Transfer-Encoding") ||
            stated_size(request) > 0) {
          response.status = 404;
          return httplib::Server::HandlerResponse::Handled;
        }
      }
    } catch (const Rejection&) {
      on_exception(request, response, std::current_exception());
      return httplib::Server::HandlerResponse::Handled;
    }
    return httplib::Server::HandlerResponse::Unhandled;
  });

  const auto get = [this](const char* path, const std::function<Record()>& make) {
    http_->Get(path, [make](const Request&, Response& response) {
      reply(response, 200, to_json(make()));
    });
  };
  get("/health", [] { return Record{{"status", "ok"}}; });
  get("/v1/usage", [&service] { return service.usage(); });
  get("/openapi.json", [whole = openapi_of(service.graphs(), !token_.empty())] { return whole; });

  const auto post = [this, &service](
                        const Request& request,
                        Response& response,
                        const httplib::ContentReader& reader) {
    const std::string name = request.matches[1];
    const ServedGraph& graph = graph_named(service, name);
    if (!boost::istarts_with(request.get_header_value("Content-Type"), "application/json")) {
      throw Rejection(415, "send the body with Content-Type: application/json");
    }
    const Claim place(requests_, 1, most_requests, "requests");
    const Claim bytes(
        bytes_, stated_size(request), most_queued_bodies * limits::request_bytes.value(), "bytes");
    GraphRequest asked(graph, read_body(reader, response));
    const Claim items(items_, asked.count(), limits::queued_items.value(), "items");
    const std::shared_ptr<Job> job = asked.take_job(service.seed());
    const std::future<void> done = service.batcher().submit(job);
    while (done.wait_for(100ms) != std::future_status::ready) {
      if (request.is_connection_closed()) {
        service.batcher().abandon(job);
        done.wait();
        throw Rejection(400, "the connection was closed before the answer");
      }
    }
    reply(response, 200, asked.answer(*job));
  };
  http_->Post(R"(/v1/graphs/([\s\S]*))", post);
}

void HttpServer::serve(Service& service, const std::function<bool()>& should_stop) {
  route(service);
  std::atomic<bool> has_ended = false;
  const std::jthread listener([&] {
    http_->listen_after_bind();
    has_ended = true;
    service.batcher().stop();
  });
  const std::jthread watcher([&](const std::stop_token& unwinding) {
    while (!has_ended && !(http_->is_running() && (unwinding.stop_requested() || should_stop()))) {
      std::this_thread::sleep_for(50ms);
    }
    http_->stop();
  });
  service.batcher().run();
}

}  // namespace redraft::server
