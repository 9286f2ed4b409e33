// The items that a stage has read, and whether they are still what they were.
#pragma once

#include "stages/stage.hpp"

namespace redraft {

/// From the item's id, or else its content: it stays as rows move.
int64_t key_of(const Item& item);

/// `repeat` counts the earlier stages that do the same, and `twins` the earlier items with its key.
inline uint64_t seed_of_item(uint64_t run_seed, int64_t repeat, int64_t key, int64_t twins) {
  return Seed{run_seed}.derive(repeat).derive(key).derive(twins).value;
}

ReadRow read_of(const Dataset& dataset, const Item& item);

/// The items as they are now. Each is looked at once, however many stages have read it.
class CurrentItems {
 public:
  struct Read {
    ReadRow row;
    std::string id;
  };

  std::vector<std::string> stamps(Dataset& dataset, std::span<const int64_t> positions);
  std::vector<Read> reads(Dataset& dataset, std::span<const int64_t> positions);

 private:
  std::map<const Dataset*, std::map<int64_t, std::string>> stamps_;
  std::map<const Dataset*, std::map<int64_t, Read>> reads_;
};

/// How the data now compares with what a stage read. Only an item whose stamp is new is read again.
struct Revision {
  Revision(const Stage& stage, const Database& database, CurrentItems& current);

  std::vector<ReadRow> restamped;  ///< They are as they were.
  std::vector<ReadRow> changed;    ///< Each as it was, and as it is.
  std::vector<std::string> ids;    ///< Of the changed ones that could be read the first time.

 private:
  void compare(Dataset& dataset, std::span<const ReadRow> reads, CurrentItems& current);
};

}  // namespace redraft
