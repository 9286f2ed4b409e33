// When to try a call again, and when to give up on it or on the whole service: the options
// `retries`, `retry_delay` and `max_wait`.
#pragma once

#include <charconv>
#include <cmath>
#include <redraft/cxx/random.hpp>
#include <redraft/sdk/host.hpp>
#include <redraft/sdk/http/curl.hpp>
#include <thread>

namespace rd::http {

/// A longer wait is explained to the user.
constexpr Seconds least_logged_wait(5);

/// Whether an HTTP status says that the same request may work later. Gemini sends 499 under load.
inline bool is_passing_fault(long status) {
  return status == 408 || status == 429 || (status >= 499 && status != 501);
}

/// Whether the model may have worked on a request that brought no reply. With 504 and 524, a
/// gateway has stopped waiting for it.
inline bool may_be_billed(const Response& response) {
  return response.ending == Ending::whole
             ? response.ok() || response.status == 504 || response.status == 524
             : response.ending != Ending::unreachable;
}

/// The number that the text starts with, or 0.
inline double leading_number(std::string_view text) {
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return std::isfinite(number) ? std::max(number, 0.0) : 0;
}

/// The wait that a response's headers ask for.
inline Seconds asked_wait(const Response& response) {
  if (const double milliseconds = leading_number(response.header("retry-after-ms"));
      milliseconds > 0) {
    return Seconds(milliseconds / 1000);
  }
  const std::string limit = response.header("ratelimit");  // Such as "api";r=0;t=55.
  const size_t reset = limit.find("t=", limit.find("r=0"));
  if (response.status == 429 && reset != std::string::npos) {
    return Seconds(leading_number(limit.substr(reset + 2)) + 1);  // It is rounded down.
  }
  const std::string after = response.header("retry-after");
  if (after.find(':') == std::string::npos) {
    return Seconds(leading_number(after));
  }
  return Seconds(std::max<time_t>(0, curl_getdate(after.c_str(), nullptr) - std::time(nullptr)));
}

inline std::string in_seconds(Seconds time) {
  return std::to_string(std::llround(std::min(time.count(), 1e15))) + " s";
}

/// Throws RD_CANCELLED.
inline void sleep_for(Seconds wait) {
  for (const Time due = Clock::now() + wait; Clock::now() < due;) {
    throw_if_cancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

/// A failed attempt that another might mend.
struct FailedAttempt {
  const Response& response;
  std::string message;
  Seconds asked_wait;
};

class Retries {
 public:
  /// One call's record.
  struct Tries {
    Random jitter;
    int64_t successes_before;
    int failures = 0;
    int timeouts = 0;
    Seconds waited{};
  };

  explicit Retries(const Record& options)
      : retries_(options["retries"].integer()),
        first_delay_(options["retry_delay"].number()),
        most_wait_(options["max_wait"].number()) {}

  Tries begin(uint64_t seed) const { return {Random(seed), successes_}; }

  void note_contact() { reached_ = true; }

  void note_success() {
    ++successes_;
    lost_in_silence_ = 0;
  }

  /// How long to wait before the next attempt. When there is to be none, throws RD_TIMED_OUT for
  /// the call or RD_FATAL for the service.
  Seconds wait_after(const FailedAttempt& attempt, Tries& tries) {
    constexpr Seconds longest_delay(30);
    const Seconds delay = std::min(first_delay_ * std::exp2(tries.failures), longest_delay);
    const double jitter = tries.jitter.uniform() / 4;
    const Seconds wait = std::max(delay * (1 - jitter), attempt.asked_wait + delay * jitter);
    ++tries.failures;
    tries.timeouts += attempt.response.ending == Ending::timed_out ? 1 : 0;
    tries.waited += wait;
    if (attempt.asked_wait > most_wait_) {
      throw Error(
          RD_FATAL,
          attempt.message + "; it asks for a wait of " + in_seconds(attempt.asked_wait) +
              ", which is over 'max_wait'");
    }
    if (!may_go_on(attempt.response, tries)) {
      const std::string count = std::to_string(tries.failures);
      throw Error(
          blames_service(attempt.response, tries) ? RD_FATAL : RD_TIMED_OUT,
          attempt.message + (tries.failures > 1 ? " (tried " + count + " times)" : ""));
    }
    return wait;
  }

 private:
  bool may_go_on(const Response& response, const Tries& tries) const {
    // A call that timed out may have been paid for, and an address that never answered is wrong.
    const bool is_permanent = tries.timeouts > 1 || (response.ending == Ending::unreachable &&
                                                     !reached_ && tries.failures > 2);
    return !is_permanent && tries.failures <= retries_ && tries.waited <= most_wait_ &&
           response.header("x-should-retry") != "false";
  }

  /// One input can make a sound server fail every time, and must not end the run.
  bool blames_service(const Response& response, const Tries& tries) {
    constexpr int most_lost_in_silence = 3;
    if (response.ending == Ending::unreachable) {
      return true;
    }
    if (successes_ > tries.successes_before) {
      return false;
    }
    const bool takes_no_calls = response.status == 429 || response.status == 503;
    return takes_no_calls || ++lost_in_silence_ > most_lost_in_silence;
  }

  int64_t retries_;
  Seconds first_delay_;
  Seconds most_wait_;
  bool reached_ = false;
  int64_t successes_ = 0;
  int lost_in_silence_ = 0;  // Calls given up in a row, during which no other succeeded.
};

}  // namespace rd::http
