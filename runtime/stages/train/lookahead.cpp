#include "stages/train/lookahead.hpp"

#include <boost/asio/post.hpp>

namespace redraft {

Lookahead::~Lookahead() {
  if (batches_.empty()) {
    return;
  }
  const auto end_all = [this]() -> Task<> {
    if (!are_all(&Entry::has_ended)) {
      session_.cancel();
    }
    co_await changed_.wait([this] { return are_all(&Entry::has_ended); });
  };
  session_.engine.run(end_all());
}

void Lookahead::launch(std::unique_ptr<RolloutBatch> batch, RunBatch run) {
  batches_.push_back(std::make_shared<Entry>(std::move(batch)));
  spawn(session_.engine.coordinator(), follow(batches_.back(), std::move(run)));
}

Task<> Lookahead::follow(std::shared_ptr<Entry> entry, RunBatch run) {
  // A call that fails halts the session before its hold is let go.
  Hold hold(nullptr, [this, entry](void* /*none*/) {
    if (!session_.is_halted()) {
      post(session_.engine.coordinator(), [this, entry] {
        entry->is_drawn = true;
        changed_.notify();
      });
    }
  });
  try {
    Task<> running = session_.engine.run_in_pool(run(*entry->batch, std::move(hold)));
    co_await std::move(running);
  } catch (...) {
    session_.halt(std::current_exception());
  }
  entry->has_ended = true;
  changed_.notify();
}

/// One that has ended is past any other state, or will never reach it.
bool Lookahead::are_all(bool Entry::* state) const {
  return std::ranges::all_of(
      batches_, [&](const auto& entry) { return entry->has_ended || (*entry).*state; });
}

std::unique_ptr<RolloutBatch> Lookahead::take_oldest() {
  const Entry& oldest = *batches_.front();
  session_.run(changed_.wait([&] { return oldest.has_ended; }));
  std::unique_ptr<RolloutBatch> batch = std::move(batches_.front()->batch);
  batches_.pop_front();
  taken_ = {batch->step, batch->log};
  return batch;
}

void Lookahead::wait_until_drawn() {
  if (!batches_.empty()) {
    session_.run(changed_.wait([this] { return are_all(&Entry::is_drawn); }));
  }
}

void Lookahead::wait_until_ended() {
  session_.run(changed_.wait([this] { return are_all(&Entry::has_ended); }));
}

List Lookahead::pending(int64_t first_step) {
  std::vector whole{taken_};
  const auto choose = [&]() -> Task<> {
    co_await changed_.wait([this] { return are_all(&Entry::is_drawn); });
    for (const auto& entry : batches_) {
      if (entry->is_drawn) {
        whole.emplace_back(entry->batch->step, entry->batch->log);
      }
    }
  };
  session_.engine.run(choose());
  List entries;
  for (const auto& [step, log] : whole) {
    if (log && step >= first_step) {
      std::ranges::move(log->entries(), std::back_inserter(entries));
    }
  }
  return entries;
}

}  // namespace redraft
