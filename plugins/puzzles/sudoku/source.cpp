#include "sudoku/source.hpp"

#include <fmt/format.h>

#include "sudoku/picture.hpp"
#include "sudoku/solve.hpp"

namespace puzzles {
namespace {

std::string sudoku_prompt(const Board& board) {
  return fmt::format(
      "Complete this sudoku: write a blue digit in each empty cell, so that each {} holds 1 to {} "
      "once. Change nothing else.",
      board.box_height() > 1 ? "row, column and thickly ruled box" : "row and column",
      board.size);
}

}  // namespace

void SudokuSource::item(int64_t index, rd::Record& fields) {
  rd::throw_if_cancelled();
  const auto size = static_cast<int>(options_["size"].integer());
  const auto cell_pixels = static_cast<int>(options_["cell"].integer());
  const int64_t blanks =
      options_["blanks"].is_null() ? size * size / 2 : options_["blanks"].integer();
  const Board puzzle =
      generate_board(size, blanks, options_["split"].text() == "test", item_seed(options_, index));
  const Board solution = solve_board(puzzle);
  const rd::Image picture = draw_board(puzzle, puzzle, cell_pixels);
  const rd::Image reference = draw_board(puzzle, solution, cell_pixels);

  const std::vector<int> order = filling_order(puzzle, solution);
  rd::List frames;
  for (size_t step = 0; options_["frames"].boolean() && step < order.size(); ++step) {
    rd::Image frame = copy_of(step == 0 ? picture : frames.back().image());
    const Box cell = Tiling{size, picture.width()}.square(order[step]);
    paste(reference, cell, frame, {cell.left, cell.top});
    frames.emplace_back(frame);
  }
  fields = {
      {"id", item_id(options_, index)},
      {"puzzle", "sudoku"},
      {"prompt", options_["prompt"].is_null() ? sudoku_prompt(puzzle) : options_["prompt"].text()},
      {"images", rd::List{picture}},
      {"size", size},
      {"blanks", order.size()},
      {"givens", puzzle.text()},
      {"solution", solution.text()},
      {"reference", reference},
      {"frames", std::move(frames)}};
}

}  // namespace puzzles
