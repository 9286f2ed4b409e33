#pragma once

#include "shared/items.hpp"

namespace puzzles {

class SudokuSource : public PuzzleSource {
 public:
  using PuzzleSource::PuzzleSource;

  void item(int64_t index, rd::Record& fields) override;
};

}  // namespace puzzles
