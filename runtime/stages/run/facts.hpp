// What a run stores about its experiment and its memory, for its reports and its resumes.
#pragma once

#include "stages/run/contents.hpp"

namespace redraft {

/// Each time that a process takes up the run. `identity` and `plugins` are the experiment's. Tells
/// the user of a change in the threads, the ranks or a plugin's version.
void store_facts(
    Database& database,
    const Experiment& experiment,
    const Record& identity,
    const Record& plugins,
    const Contents& contents);

/// By open data set, its items with and without --limit.
void store_counts(Database& database, const Experiment& experiment);

/// Keeps a run's facts "memory" and "memory_timeline", over all the processes that work on it.
class MemoryRecord {
 public:
  /// The CPU is recorded whether or not it is among `devices`.
  MemoryRecord(Database& database, std::set<Device> devices);

  void store();

 private:
  Database& database_;
  std::set<Device> devices_;
  Value earlier_;
};

}  // namespace redraft
