#pragma once

#include "picture.hpp"

namespace puzzles {

/// A copy of the picture with a line from the start that follows the moves, through walls too.
/// A word that is no move, or a move off the grid, ends the line in a blot.
rd::Image paint_moves(const rd::Image& picture, std::string_view instruction);

}  // namespace puzzles
