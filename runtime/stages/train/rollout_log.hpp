// What policies drew for steps that are not yet trained. Their weights will have moved on by the
// next checkpoint, so it holds these, and a resumed run takes them in place of drawing.
#pragma once

#include "graph/caller.hpp"

namespace redraft {

/// By a digest of the request's seed and input.
using Drawn = std::map<std::string, Result>;

/// One step's. Safe on any thread.
class RolloutLog {
 public:
  explicit RolloutLog(std::shared_ptr<const Drawn> earlier) : earlier_(std::move(earlier)) {}

  /// Has `source` draw those that were not drawn earlier.
  Task<std::vector<Result>> draw(const std::vector<Request>& requests, Draw source);

  /// Each is {key, result}.
  List entries() const;

 private:
  std::shared_ptr<const Drawn> earlier_;
  mutable std::mutex mutex_;
  std::vector<std::pair<std::string, Result>> drawn_;
};

/// With no entries it writes nothing.
void save_pending(const std::filesystem::path& checkpoint, const List& entries);

/// Null when the checkpoint has none.
std::shared_ptr<const Drawn> load_pending(const std::filesystem::path& checkpoint);

}  // namespace redraft
