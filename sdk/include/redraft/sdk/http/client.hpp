// A component that answers its items by calling a service:
//
//   class Chat final : public rd::http::Api { ... };
//   RD_PLUGIN(rd::component<rd::http::Client<Chat>>("chat"))
//
// Its manifest says `remote = true`, and has the options that docs/plugins.md asks of all. It may
// say `sampling_per_item` and `lazy_pictures` too. Link libcurl and nlohmann_json, and simdutf for
// base64.hpp.
#pragma once

#include <list>
#include <redraft/sdk/http/service.hpp>
#include <redraft/sdk/http/writers.hpp>

namespace rd::http {

namespace detail {

/// What outlasts a call.
struct Session {
  Session(const Setup& setup, std::unique_ptr<const Api> api)
      : service(setup.options, std::move(api)),
        pictures(setup.options),
        transfers(
            Seconds(setup.options["timeout"].number()),
            static_cast<size_t>(setup.options["max_reply_mb"].number() * 1e6)),
        most_writers(std::max(setup.threads, 1)),
        notable_silence(std::min(Seconds(10), Seconds(setup.options["timeout"].number() / 2))) {
    if (const Value& rate = setup.options["requests_per_minute"]; !rate.is_null()) {
      spacing = Seconds(60 / rate.number());
    }
  }

  Service service;
  Pictures pictures;
  Transfers transfers;
  int most_writers;
  Seconds notable_silence;
  Seconds spacing{};
  Time next_send;
  Seconds slowest_reply{};
};

/// One call. All but the writing of requests happens on the caller's thread.
class EventLoop {
 public:
  EventLoop(Session& session, Call& call) : session_(session), call_(call) {
    writers_.emplace(session.most_writers, session.transfers);
  }

  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  ~EventLoop() {
    writers_.reset();
    slots_.clear();
    session_.pictures.forget();
  }

  void run() {
    for (pull(); !is_over(); pull()) {
      session_.transfers.advance(send_what_is_due());
      for (auto slot = slots_.begin(); slot != slots_.end();) {
        slot = poll(*slot) ? slots_.erase(slot) : std::next(slot);
      }
      log_silence();
      if (host().cancelled()) {
        stop(Error(RD_CANCELLED, "cancelled"));
      }
    }
    if (!fatal_) {
      return;
    }
    for (Slot& slot : slots_) {  // The host knows of one attempt for an item that is dropped.
      if (slot.job.lost_attempts > 0) {
        slot.job.lost_attempts += slot.transfer && !slot.is_paid() ? 1 : 0;
        call_.fail(slot.job.draft.item, *fatal_, session_.service.with_usage(slot.job));
      }
    }
    throw Error(*fatal_);
  }

 private:
  /// It is being written, or is under way, or else waits until `due`.
  struct Slot {
    bool is_being_written() const { return written.valid(); }
    bool is_waiting() const { return !is_being_written() && !transfer; }
    bool is_paid() const { return !job.reply.is_null(); }

    Job job;
    Time due;
    Time sent;
    std::future<Request> written;
    std::unique_ptr<Transfer> transfer;
  };

  bool is_over() const {
    if (!fatal_) {
      return slots_.empty();
    }
    const auto may_finish = [](const Slot& slot) { return slot.transfer || slot.is_paid(); };
    return Clock::now() > stop_deadline_ || std::ranges::none_of(slots_, may_finish);
  }

  /// Ever more rarely, and not for a wait that is usual with this model.
  void log_silence() {
    const Time now = Clock::now();
    if (std::ranges::none_of(slots_, [](const Slot& slot) { return slot.transfer != nullptr; })) {
      last_heard_ = now;
    }
    const Seconds silence = now - last_heard_;
    if (!fatal_ && silence > std::max(session_.notable_silence, 2 * session_.slowest_reply)) {
      session_.service.note_silence(silence);
      session_.notable_silence *= 2;
    }
  }

  /// Takes items only as fast as they can be sent, so that few are held when the host stops them.
  /// With no limit on the rate that is many, since each turn of the loop visits every transfer.
  void pull() {
    constexpr int without_limit = 32;
    const int most_unsent =
        std::max(session_.most_writers, session_.spacing > Seconds() ? 1 : without_limit);
    const Time now = Clock::now();
    auto unsent = std::ranges::count_if(slots_, [&](const Slot& slot) {
      return slot.is_being_written() || (slot.is_waiting() && slot.due <= now);
    });
    for (; !fatal_ && unsent < most_unsent; ++unsent) {
      std::optional<Item> item = call_.next();
      if (!item) {
        return;
      }
      write(slots_.emplace_back(session_.service.begin(std::move(*item), session_.pictures)));
    }
  }

  void write(Slot& slot) {
    const auto task = [&] { return session_.service.api().write(slot.job.draft); };
    slot.written = writers_->add(std::packaged_task<Request()>(task));
  }

  /// Returns how long there is nothing more to do.
  Seconds send_what_is_due() {
    Seconds idle(0.01);  // Cancellation and new items are polled.
    const Time now = Clock::now();
    for (Slot& slot : slots_) {
      if (!slot.is_waiting() || (fatal_ && !slot.is_paid())) {
        continue;
      }
      const Time due = slot.is_paid() ? slot.due : std::max(slot.due, session_.next_send);
      if (due <= now) {
        slot.transfer = session_.transfers.start(slot.job.request);
        slot.sent = now;
        session_.next_send = slot.is_paid() ? session_.next_send : now + session_.spacing;
      }
      idle = std::clamp<Seconds>(due - now, {}, idle);
    }
    return idle;
  }

  /// Returns whether the slot is finished with.
  bool poll(Slot& slot) {
    try {
      if (slot.is_being_written() &&
          slot.written.wait_for(Seconds()) == std::future_status::ready) {
        slot.job.request = slot.written.get();
      }
      return slot.transfer && slot.transfer->is_done() && receive(slot);
    } catch (const Error& error) {
      fail(slot.job, error);
    } catch (const std::exception& error) {
      fail(slot.job, Error(RD_FATAL, error.what()));
    }
    return true;
  }

  bool receive(Slot& slot) {
    const Response response = std::exchange(slot.transfer, nullptr)->take_response();
    last_heard_ = Clock::now();
    const Step step = session_.service.receive(slot.job, response);
    if (const auto* outputs = std::get_if<Record>(&step)) {
      session_.slowest_reply = std::max<Seconds>(session_.slowest_reply, Clock::now() - slot.sent);
      call_.emit(slot.job.draft.item, session_.service.with_usage(slot.job, *outputs));
      return true;
    }
    if (const auto* send = std::get_if<Send>(&step)) {
      slot.due = Clock::now() + send->wait;
    } else {
      write(slot);
    }
    return false;
  }

  void fail(const Job& job, const Error& error) {
    const Error clean(error.status(), session_.service.api().secrets().printable(error.what()));
    if (error.status() != RD_FATAL || job.may_be_billed()) {
      call_.fail(job.draft.item, clean, session_.service.with_usage(job));
    }
    if (error.status() == RD_FATAL) {
      stop(clean);
    }
  }

  /// Sends nothing more. Replies under way are paid for, so they get the time that others took.
  void stop(const Error& cause) {
    constexpr Seconds least_grace(3);
    if (fatal_) {
      return;
    }
    fatal_ = cause;
    const Seconds grace = std::max(least_grace, 1.5 * session_.slowest_reply);
    stop_deadline_ = Clock::now() + grace;
    if (grace > least_grace && !is_over()) {
      log("stopping; replies that are paid for get " + in_seconds(grace) + " to arrive");
    }
  }

  Session& session_;
  Call& call_;
  std::list<Slot> slots_;
  std::optional<Writers> writers_;
  std::optional<Error> fatal_;
  Time stop_deadline_;
  Time last_heard_ = Clock::now();
};

}  // namespace detail

/// `Format` is constructed from the options.
template <std::derived_from<Api> Format>
class Client : public Component {
 public:
  explicit Client(const Setup& setup) : session_(setup, std::make_unique<Format>(setup.options)) {}

  void call(Call& call) override { detail::EventLoop(session_, call).run(); }

 protected:
  const Format& api() const { return static_cast<const Format&>(session_.service.api()); }

 private:
  detail::Session session_;
};

}  // namespace rd::http
