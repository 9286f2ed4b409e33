// Jigsaws of generated pictures, and of a user's.
#pragma once

#include "shared/items.hpp"

namespace puzzles {

class JigsawSource : public PuzzleSource {
 public:
  using PuzzleSource::PuzzleSource;

  void item(int64_t index, rd::Record& fields) override;
};

class JigsawCutter : public rd::ItemComponent {
 public:
  explicit JigsawCutter(const rd::Setup& setup) : options_(setup.options) {}

  rd::Record process(const rd::Item& item) override;

 private:
  rd::Record options_;
};

}  // namespace puzzles
