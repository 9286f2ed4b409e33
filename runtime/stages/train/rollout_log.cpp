#include "stages/train/rollout_log.hpp"

#include <fmt/format.h>

#include "base/reading.hpp"
#include "base/writing.hpp"
#include "catalog/identity.hpp"
#include "host/isolation/flat.hpp"
#include "host/ranks/messages.hpp"

namespace redraft {

namespace {

constexpr const char* pending_name = "pending.bin";
constexpr int pending_format = 1;

/// A group's pictures are hashed once.
std::vector<std::string> keys_of(const std::vector<Request>& requests) {
  std::vector<std::string> keys;
  std::string input;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (i == 0 || requests[i].group != requests[i - 1].group) {
      input = digest_of_values(requests[i].input);
    }
    keys.push_back(fmt::format("{:016x} {}", requests[i].seed, input));
  }
  return keys;
}

}  // namespace

Task<std::vector<Result>> RolloutLog::draw(const std::vector<Request>& requests, Draw source) {
  std::vector<Result> results(requests.size());
  const std::vector<std::string> keys = keys_of(requests);
  Subset<Request> missing;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (earlier_ && earlier_->contains(keys[i])) {
      results[i] = earlier_->at(keys[i]);
    } else {
      missing.add(i, requests[i]);
    }
  }
  if (!missing.empty()) {
    std::vector<Result> fresh = co_await source(missing.work);
    missing.scatter(std::move(fresh), store_in(results));
  }
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < keys.size(); ++i) {
    drawn_.emplace_back(keys[i], results[i]);
  }
  co_return results;
}

List RolloutLog::entries() const {
  const std::scoped_lock lock(mutex_);
  List entries;
  entries.reserve(drawn_.size());
  for (const auto& [key, result] : drawn_) {
    entries.emplace_back(Record{{"key", key}, {"result", ranks::to_record(result)}});
  }
  return entries;
}

void save_pending(const std::filesystem::path& checkpoint, const List& entries) {
  if (entries.empty()) {
    return;
  }
  List sorted = entries;  // So that equal runs write equal files.
  std::ranges::sort(sorted, {}, [](const Value& entry) -> auto& { return entry["key"].text(); });
  const Bytes bytes = child::flatten(Record{{"format", pending_format}, {"drawn", sorted}});
  put_file(checkpoint / pending_name, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::shared_ptr<const Drawn> load_pending(const std::filesystem::path& checkpoint) {
  const std::filesystem::path file = checkpoint / pending_name;
  if (!std::filesystem::exists(file)) {
    return nullptr;
  }
  const Value stored = child::unflatten(read_bytes(file));
  if (stored["format"] != Value(pending_format)) {
    throw UsageError({file}, "a later redraft wrote this checkpoint; resume the run with that");
  }
  auto drawn = std::make_shared<Drawn>();
  for (const Value& entry : stored["drawn"].list()) {
    drawn->emplace(entry["key"].text(), ranks::result_from(entry["result"]));
  }
  return drawn;
}

}  // namespace redraft
