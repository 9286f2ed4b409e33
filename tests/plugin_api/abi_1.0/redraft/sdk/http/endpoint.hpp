// Where a service is, and the key to it: the options `base_url` and `api_key_env`.
#pragma once

#include <redraft/cxx/json.hpp>
#include <redraft/sdk/http/transfers.hpp>

namespace rd::http {

/// The manifest gives them the types `url` and `variable`, by which the host refuses a pasted key.
class Endpoint {
 public:
  /// `keyed_host` is the one that is known to need a key. `key_prefix` starts the key's header.
  Endpoint(const Record& options, std::string_view keyed_host, std::string key_prefix)
      : url_(options["base_url"].text()),
        variable_(options["api_key_env"].text()),
        key_(read_key(variable_)),
        key_prefix_(std::move(key_prefix)) {
    if (checked_host() == keyed_host && key_.empty()) {
      throw bad_option(
          "api_key_env",
          url_ + " needs a key, and " + no_key() +
              "; export it, or name another variable in 'api_key_env'");
    }
    url_.erase(url_.find_last_not_of('/') + 1);
  }

  /// With no slash at its end.
  const std::string& url() const { return url_; }

  std::string key_header() const { return key_.empty() ? "" : key_prefix_ + key_; }

  /// What to say when the service turns the key down.
  std::string key_advice() const {
    return key_.empty() ? "no key was sent, as " + no_key() : "the key came from " + variable_;
  }

  /// A service's words as one short line of UTF-8, without the key.
  std::string printable(std::string text) const {
    constexpr size_t longest = 1000;
    constexpr size_t shortest_secret = 6;  // A shorter key is a placeholder, and is in many words.
    constexpr std::string_view mark = "[key]";
    for (size_t at = 0; key_.size() >= shortest_secret && (at = text.find(key_, at)) < longest;
         at += mark.size()) {
      text.replace(at, key_.size(), mark);
    }
    if (text.size() > longest) {
      text = text.substr(0, longest) + "...";
    }
    std::ranges::replace_if(text, [](uint8_t letter) { return std::iscntrl(letter) != 0; }, ' ');
    return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
  }

 private:
  std::string no_key() const {
    return variable_.empty() ? "'api_key_env' is empty"
                             : "the environment variable " + variable_ + " is not set";
  }

  static std::string read_key(const std::string& variable) {
    const char* value = std::getenv(variable.c_str());
    constexpr std::string_view blanks = " \t\r\n";
    std::string key = value != nullptr ? value : "";
    key.erase(0, key.find_first_not_of(blanks));
    key.erase(key.find_last_not_of(blanks) + 1);
    if (!std::ranges::all_of(key, [](char letter) { return ' ' < letter && letter <= '~'; })) {
      throw bad_option(
          "api_key_env",
          "the key in " + variable +
              " has a space, a line break or a letter that is not ASCII in it; copy it again");
    }
    return key;
  }

  std::string checked_host() const {
    const Owned<CURLU, curl_url_cleanup> parsed(curl_url());
    const auto part = [&](CURLUPart which) {
      char* text = nullptr;
      curl_url_get(parsed.get(), which, &text, 0);
      const Owned<char, curl_free> owned(text);
      return lower_case(owned ? text : "");
    };
    const bool parses = curl_url_set(parsed.get(), CURLUPART_URL, url_.c_str(), 0) == CURLUE_OK;
    if (!parses || (part(CURLUPART_SCHEME) != "http" && part(CURLUPART_SCHEME) != "https")) {
      throw bad_option(
          "base_url", "'base_url' must be an address such as http://localhost:8000/v1");
    }
    constexpr size_t shortest_real_key = 16;
    const bool holds_key = key_.size() >= shortest_real_key && url_.find(key_) != std::string::npos;
    if (holds_key) {
      throw bad_option(
          "base_url",
          "'base_url' holds the key, which belongs only in the variable that 'api_key_env' names");
    }
    return part(CURLUPART_HOST);
  }

  std::string url_;
  std::string variable_;
  std::string key_;
  std::string key_prefix_;
};

}  // namespace rd::http
