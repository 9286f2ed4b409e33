// Takes requests over HTTP, and turns away those that it must.
#pragma once

#include "server/service.hpp"

namespace httplib {
class Server;
struct Request;
}  // namespace httplib

namespace redraft::server {

class HttpServer {
 public:
  /// Takes the address at once; the port 0 is any that is free. With no `token`, the host must be
  /// a loopback one. Throws a UsageError.
  HttpServer(const std::string& host, int port, std::string token);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  const std::string& url() const { return url_; }

  /// Returns once `should_stop` is true, and every request that it took has its answer. That is
  /// asked on another thread, twenty times a second.
  void serve(Service& service, const std::function<bool()>& should_stop);

 private:
  void route(Service& service);
  void admit(const httplib::Request& request) const;

  std::unique_ptr<httplib::Server> http_;
  std::string token_;
  std::string url_;
  std::atomic<int64_t> requests_ = 0;  ///< That are being read or answered.
  std::atomic<int64_t> bytes_ = 0;     ///< Of their bodies.
  std::atomic<int64_t> items_ = 0;
};

}  // namespace redraft::server
