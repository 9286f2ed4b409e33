// What the data sets make of their options `count`, `seed`, `size` and `split`.
#pragma once

#include <fmt/format.h>

#include <redraft/cxx/random.hpp>
#include <redraft/sdk/source.hpp>

namespace puzzles {

inline uint64_t item_seed(const rd::Record& options, int64_t index) {
  return rd::derive(static_cast<uint64_t>(options["seed"].integer()), index);
}

inline std::string item_id(const rd::Record& options, int64_t index) {
  return fmt::format("{0}x{0}-{1}-{2}", options["size"].integer(), options["split"].text(), index);
}

class PuzzleSource : public rd::Source {
 public:
  explicit PuzzleSource(const rd::Setup& setup) : options_(setup.options) {}

  int64_t count() const final { return options_["count"].integer(); }

 protected:
  rd::Record options_;
};

}  // namespace puzzles
