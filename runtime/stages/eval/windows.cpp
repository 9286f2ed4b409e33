// How a stage cuts its items into windows, when it begins each, and when it stores them.
#include <boost/unordered/unordered_flat_map.hpp>
#include <ranges>

#include "memory/host_memory.hpp"
#include "stages/eval/early_stop.hpp"
#include "stages/eval/inference.hpp"
#include "stages/progress.hpp"
#include "stages/reads.hpp"

namespace redraft {

namespace {

bool needs_pixels(const ModelSpec* model) {
  return !model->component().lazy_pictures || !model->weights().component().lazy_pictures;
}

size_t bytes_once_decoded(const Item& item) {
  size_t bytes = 0;
  map_leaves(item.fields, [&](const Value& leaf) {
    if (leaf.kind() == RD_IMAGE) {
      bytes += static_cast<size_t>(leaf.image().width()) * leaf.image().height() *
               leaf.image().channels();
    }
    return Value();
  });
  return bytes;
}

}  // namespace

/// It comes from the config alone, since a local model's rounding depends on its batches.
int64_t InferenceStage::window_size() const {
  if (devices().empty() && concurrency() > 0 && !may_end_early()) {
    return 1;
  }
  return batch_ > 0 ? batch_ : default_batch();
}

/// Single items are enough to keep as many in line for each remote model as it has in flight. Of
/// larger windows, most are then only waiting for their last reply.
int64_t InferenceStage::most_windows() const {
  if (may_end_early()) {
    return 1;
  }
  if (concurrency() == 0) {
    return std::max<int64_t>(std::ssize(devices()), 1);
  }
  if (devices().empty()) {
    return batch_ > 0 ? batch_ : 2 * concurrency();
  }
  return 64;
}

/// One task reads the items and begins their windows, and another stores those that have ended.
/// They and the end of each window share the engine's coordinating thread, so nothing here needs a
/// lock.
class InferenceStage::Pass {
 public:
  Pass(InferenceStage& stage, const StageContext& context, StageRow state)
      : stage_(stage), context_(context), state_(std::move(state)) {
    scheduler_.keep = [this](const Lane& lane, const Result& result) { return keep(lane, result); };
    if (context.watch) {
      scheduler_.watch = [this](const Turn& turn) { watch(turn); };
    }
    scheduler_.roots_in_window = std::min(size_, count_) * stage.tries();
  }

  void run() {
    find_what_is_done();
    session_.run(read_and_store());
    stage_.finish(folder_, state_.done);
    if (!state_.done) {
      commit(true, {});
    }
  }

 private:
  struct Window {
    std::vector<Item> items;
    std::vector<Seed> seeds;
    size_t pixel_bytes = 0;
  };

  void find_what_is_done() {
    constexpr int64_t page = 4096;
    for (int64_t begin = 0; begin < count_; begin += page) {
      for (const int64_t position :
           stage_.positions_done(context_, begin, std::min(begin + page, count_))) {
        is_done_[position] = true;
        ++done_;
      }
    }
    progress_.skip(done_);
    for (int64_t begin = 0; begin < count_ && done_ > 0 && done_ < count_; begin += page) {
      for (const ReadRow& read :
           folder_.database().reads(stage_.name(), stage_.dataset().name, begin, page)) {
        earlier_keys_[read.position] = read.key;
      }
    }
  }

  Task<> read_and_store() {
    std::vector<Task<>> both;
    both.push_back(guarded(read_all(), [this] { is_reading_ = false; }));
    both.push_back(guarded(store_all(), [] {}));
    co_await all(std::move(both));
    co_await changed_.wait([this] { return under_way_ == 0; });
  }

  /// Windows start at the same positions in every process, so a resumed run forms the same ones.
  Task<> read_all() {
    const Executor here = co_await boost::asio::this_coro::executor;
    for (int64_t begin = 0, end = 0; begin < count_; begin = end) {
      end = begin + std::min(items_to_read(begin), count_ - begin);
      std::vector<int64_t> positions;
      for (int64_t position = begin; position < end; ++position) {
        if (!is_done_[position]) {
          positions.push_back(position);
        }
      }
      std::vector<Item> items;
      if (!positions.empty()) {
        co_await run_on(reader_.get_executor(), [&] { items = stage_.dataset().fetch(positions); });
      }
      early_stop_.begin(positions);
      for (Window& window : windows_of(begin, end, std::move(items))) {
        if (session_.is_halted()) {
          break;
        }
        const size_t bytes = window.pixel_bytes;
        ++under_way_;
        pixel_bytes_ += bytes;
        spawn(here, guarded(run_window(std::move(window)), [this, bytes] {
                --under_way_;
                pixel_bytes_ -= bytes;
              }));
        // The models' backlogs shrink without notice.
        while (!session_.is_halted() && !has_room()) {
          co_await changed_.wait([this] { return has_room(); }, std::chrono::milliseconds(10));
        }
      }
      if (session_.is_halted() || stage_.has_enough(folder_.database(), begin, end)) {
        break;
      }
    }
  }

  /// Where models are swapped and `batch` sets no limit, enough windows to keep the remote models
  /// busy go in lockstep. They must be whole, as the scheduler cuts them apart by counting.
  int64_t items_to_read(int64_t begin) const {
    if (is_by_item_) {
      return std::min<int64_t>(most_, 16);
    }
    if (most_ == 1 || stage_.batch_ > 0 || !context_.is_short_of_memory()) {
      return size_;
    }
    const int64_t several =
        size_ * std::max<int64_t>(4 * concurrency_ / (size_ * stage_.tries()), 4);
    const auto done = std::views::drop(is_done_, begin) | std::views::take(several);
    return std::ranges::count(done, true) == 0 ? several : size_;
  }

  /// Items with the same key differ by how many came before them.
  std::vector<Window> windows_of(int64_t begin, int64_t end, std::vector<Item> items) {
    std::vector<Window> windows;
    auto item = items.begin();
    for (int64_t position = begin; position < end; ++position) {
      if (is_done_[position]) {
        if (const auto key = earlier_keys_.find(position); key != earlier_keys_.end()) {
          ++times_met_[key->second];
        }
        continue;
      }
      const int64_t key = key_of(*item);
      const int64_t earlier_twins = times_met_[key]++;
      Window& window = windows.empty() || is_by_item_ ? windows.emplace_back() : windows.back();
      window.pixel_bytes += decodes_ ? bytes_once_decoded(*item) : 0;
      window.items.push_back(std::move(*item++));
      Seed& seed = window.seeds.emplace_back(rd::derive(stage_.seed(session_), position));
      if (stage_.repeat_) {
        seed.value = seed_of_item(session_.seed, *stage_.repeat_, key, earlier_twins);
      }
    }
    return windows;
  }

  /// Another window begins when it would not just wait in line, and while pictures take at most a
  /// quarter of the memory that the models leave.
  bool has_room() const {
    Ledger& memory = host_ledger();
    const size_t values = memory.values().bytes.now();
    const size_t pictures = std::max(values, pixel_bytes_);
    const bool fits = 4 * pictures + memory.total().now() < memory.budget() + values;
    const Backlog backlog = session_.backlog();
    const bool is_wanted =
        is_by_item_ || concurrency_ == 0 ||
        (backlog.local <= size_ * stage_.tries() && backlog.remote <= 2 * concurrency_);
    const bool may_overlap =
        under_way_ < most_ && fits && is_wanted && !context_.is_short_of_memory();
    return has_room_for_rows() && (under_way_ == 0 || may_overlap);
  }

  /// `has_enough` reads the stored rows.
  bool has_room_for_rows() const { return unstored_ < (stage_.may_end_early() ? 1 : 1024); }

  Task<> run_window(Window window) {
    std::vector<ItemRow> rows;
    co_await session_.engine.run_in_pool(make_rows(std::move(window), rows));
    const std::optional<std::string> hopeless = early_stop_.reason(rows);
    unstored_ += std::ssize(rows);
    std::ranges::move(rows, std::back_inserter(ended_));
    if (hopeless) {
      throw rd::Error(RD_FATAL, *hopeless);
    }
  }

  Task<> make_rows(Window window, std::vector<ItemRow>& rows) const {
    Scheduler scheduler = scheduler_;
    scheduler.stand_in = stage_.stand_in(window.items);
    const int64_t tries = stage_.tries();
    std::vector<LaneResult> results =
        co_await stage_.run_items(scheduler, window.items, window.seeds, tries, wanted_);
    for (const Item& item : window.items) {
      rows.push_back(
          stage_.row_of(item, std::span(results).subspan(rows.size() * tries, tries), folder_));
    }
  }

  /// Only the first try's calls are stored.
  Record keep(const Lane& lane, const Result& result) const {
    return lane.root % stage_.tries() == 0 ? folder_.storable(result.output).record() : Record();
  }

  void watch(const Turn& turn) {
    if (turn.root % stage_.tries() == 0) {
      const std::scoped_lock lock(watching_);
      context_.watch(to_row(turn));
    }
  }

  /// Windows that end close together share a commit, and no window waits for the disk.
  Task<> store_all() {
    constexpr std::chrono::milliseconds gathering(100);
    const auto is_over = [this] { return under_way_ == 0 && !is_reading_; };
    while (true) {
      co_await changed_.wait([&] { return !ended_.empty() || is_over(); });
      if (ended_.empty()) {
        co_return;
      }
      co_await changed_.wait([&] { return is_over() || !has_room_for_rows(); }, gathering);
      std::vector<ItemRow> rows = std::exchange(ended_, {});
      std::ranges::sort(rows, {}, &ItemRow::position);
      co_await run_on(writer_.get_executor(), [&] { commit(false, rows); });
      unstored_ -= std::ssize(rows);
      std::ranges::for_each(rows, [this](const ItemRow& row) { tell(row); });
      progress_.show(done_ += std::ssize(rows));
      changed_.notify();
    }
  }

  /// A failure halts the run, and the windows that still end are stored.
  Task<> guarded(Task<> task, std::function<void()> on_end) {
    try {
      co_await std::move(task);
    } catch (...) {
      session_.halt(std::current_exception());
    }
    on_end();
    changed_.notify();
  }

  void commit(bool done, std::span<const ItemRow> rows) {
    state_.done = done;
    state_.seconds = earlier_seconds_ + progress_.seconds();
    folder_.commit(state_, rows);
  }

  void tell(const ItemRow& row) {
    progress_.note_failure(row);
    for (const auto& [metric, score] : row.details["scores"].record()) {
      if (score.is_number()) {
        progress_.note_figure(metric, score.number());
        stage_.note_score(metric, score.number());
      }
    }
  }

  InferenceStage& stage_;
  const StageContext& context_;
  Session& session_ = context_.session;
  RunFolder& folder_ = context_.folder;
  StageRow state_;
  const double earlier_seconds_ = state_.seconds;
  const int64_t count_ = stage_.dataset().count();
  const int64_t size_ = stage_.window_size();
  const bool is_by_item_ = size_ == 1 && stage_.devices().empty();
  const int64_t most_ = stage_.most_windows();
  const int64_t concurrency_ = stage_.concurrency();
  const bool decodes_ = std::ranges::any_of(stage_.models(), needs_pixels);
  const std::vector<Reference> wanted_ = stage_.wanted();
  Scheduler scheduler_ = stage_.scheduler_for(session_);
  Progress progress_{stage_.name(), "items", count_, 1};
  EarlyStop early_stop_{folder_.database(), stage_.name(), count_, context_.retry_failed};

  // What earlier processes did.
  std::vector<bool> is_done_ = std::vector<bool>(count_);
  boost::unordered_flat_map<int64_t, int64_t> earlier_keys_;  ///< By position.

  boost::unordered_flat_map<int64_t, int64_t> times_met_;  ///< By key.
  int64_t done_ = 0;
  int64_t under_way_ = 0;   ///< Windows.
  size_t pixel_bytes_ = 0;  ///< Theirs, once they are decoded.
  std::vector<ItemRow> ended_;
  int64_t unstored_ = 0;  ///< Those, and the rows that are being stored.
  bool is_reading_ = true;
  Condition changed_;
  std::mutex watching_;
  ThreadPool reader_{1};
  ThreadPool writer_{1};
};

void InferenceStage::run(const StageContext& context, StageRow state) {
  Pass(*this, context, std::move(state)).run();
}

}  // namespace redraft
