// What vLLM and SGLang add to OpenAI's API for training: adapters that come and go, and sleep.
#pragma once

#include <deque>
#include <mutex>

#include "api.hpp"

namespace openai {

/// Safe on any thread. Each function waits for the server, and throws RD_FATAL when it fails.
class Server {
 public:
  Server(const http::Api& api, const rd::Record& options)
      : api_(api), timeout_(options["timeout"].number()), retries_(options) {}

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  /// Their folders go with the run.
  ~Server() {
    timeout_ = http::Seconds(3);
    is_closing_ = true;
    try {
      while (!loaded_.empty() && unload_oldest()) {
      }
    } catch (const std::exception& error) {
      rd::warn(std::string("an adapter stays on the server: ") + error.what());
    }
  }

  /// Known once it has loaded an adapter.
  bool is_sglang() const { return is_sglang_; }

  /// Unless that is done. Returns which of the loads so far it was.
  int64_t load(const std::string& name, const std::string& folder, size_t keep) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = std::ranges::find(loaded_, name, &Adapter::name);
        found != loaded_.end()) {
      return found->load;
    }
    while (loaded_.size() >= keep) {
      unload_oldest();
    }
    command(
        {"/v1/load_lora_adapter",
         "/load_lora_adapter",
         "load the adapter in " + folder,
         "it must see that folder, and allow its rank. Start vLLM with --enable-lora and "
         "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, or SGLang with --enable-lora"},
        {{"lora_name", name}, {"lora_path", folder}});
    return loaded_.emplace_back(name, ++loads_).load;
  }

  /// That load has been undone, as by a restart.
  void forget(int64_t load) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(loaded_, [&](const Adapter& adapter) { return adapter.load == load; });
  }

  void sleep() { sleep_or_wake({"/sleep", "/release_memory_occupation", "give its memory back"}); }
  void wake() { sleep_or_wake({"/wake_up", "/resume_memory_occupation", "wake"}); }

 private:
  struct Adapter {
    std::string name;
    int64_t load;
  };

  struct Command {
    const char* vllm_path;
    const char* sglang_path;
    std::string purpose;
    std::string advice;
  };

  void sleep_or_wake(Command which) {
    which.advice =
        "to share a device, start vLLM with --enable-sleep-mode and VLLM_SERVER_DEV_MODE=1, or "
        "SGLang with --enable-memory-saver --enable-weights-cpu-backup";
    const std::scoped_lock lock(mutex_);
    command(which, rd::Json::object());
  }

  /// False when the server did not answer. One that has restarted does not know the name.
  bool unload_oldest() {
    const rd::Json body{{"lora_name", loaded_.front().name}};
    loaded_.pop_front();
    return post(is_sglang_ ? "/unload_lora_adapter" : "/v1/unload_lora_adapter", body).ending ==
           http::Ending::whole;
  }

  void command(const Command& command, const rd::Json& body) {
    if (!failure_.empty()) {  // Or each request in line would wait as long again.
      throw rd::Error(RD_FATAL, failure_);
    }
    try {
      http::Response response = post_with_retries(command.vllm_path, body);
      // Only the web framework's own 404, for a path that it lacks, has no `error`.
      is_sglang_ = response.status == 404 &&
                   http::field_of(http::parse_json(response.body), "error").is_null();
      response = is_sglang_ ? post_with_retries(command.sglang_path, body) : response;
      const http::Complaint complaint(response, http::parse_json(response.body));
      if (!response.ok() && !complaint.mentions({"already been loaded", "already loaded"})) {
        const bool is_about_key = response.status == 401 || response.status == 403;
        const std::string advice = is_about_key ? api_.endpoint().key_advice() : command.advice;
        throw rd::Error(
            RD_FATAL, response.summary() + ": " + complaint.message + " (" + advice + ")");
      }
    } catch (const rd::Error& error) {
      rd::throw_if_cancelled();
      failure_ = api_.secrets().printable(
          "the server at " + api_.endpoint().url() + " cannot " + command.purpose + ": " +
          error.what());
      throw rd::Error(RD_FATAL, failure_);
    }
  }

  http::Response post_with_retries(const std::string& path, const rd::Json& body) {
    http::Retries::Tries tries = retries_.begin(0);
    while (true) {
      http::Response response = post(path, body);
      const bool is_whole = response.ending == http::Ending::whole;
      if (is_whole && (response.status == 500 || !http::is_passing_fault(response.status))) {
        retries_.note_contact();
        return response;
      }
      http::sleep_for(
          retries_.wait_after({response, response.summary(), http::asked_wait(response)}, tries));
    }
  }

  /// `path` is from the root, which `base_url` has "/v1" after.
  http::Response post(const std::string& path, const rd::Json& body) const {
    constexpr size_t most_bytes = 1 << 20;
    const std::string& url = api_.endpoint().url();
    const http::Request request{
        url.substr(0, url.size() - (url.ends_with("/v1") ? 3 : 0)) + path,
        http::to_body(body),
        {},
        api_.endpoint().key_header()};
    http::Transfers transfers(timeout_, most_bytes);
    const std::unique_ptr<http::Transfer> transfer = transfers.start(request);
    while (!transfer->is_done()) {
      if (!is_closing_) {
        rd::throw_if_cancelled();
      }
      transfers.advance(http::Seconds(0.05));
    }
    return transfer->take_response();
  }

  const http::Api& api_;
  http::Seconds timeout_;
  std::mutex mutex_;
  http::Retries retries_;
  std::atomic<bool> is_sglang_ = false;
  std::deque<Adapter> loaded_;
  int64_t loads_ = 0;
  std::string failure_;
  bool is_closing_ = false;
};

}  // namespace openai
