// The data sets of mazes.
#pragma once

#include "maze/generate.hpp"
#include "shared/items.hpp"

namespace puzzles {

class MazeSource : public PuzzleSource {
 public:
  explicit MazeSource(const rd::Setup& setup);

  void item(int64_t index, rd::Record& fields) override;

 private:
  Maze maze(int64_t index) const;

  MazeKind kind_;
};

/// Items 2n and 2n + 1 are one maze, with its solution and with a near miss.
class MazePairs : public PuzzleSource {
 public:
  explicit MazePairs(const rd::Setup& setup);

  void item(int64_t index, rd::Record& fields) override;

 private:
  MazeKind kind_;
};

}  // namespace puzzles
