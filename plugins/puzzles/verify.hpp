#pragma once

#include "picture.hpp"

namespace puzzles {

struct Fault {
  std::string explanation;
  std::string edit;
};

/// Nothing when `answer` is `puzzle` with one line along its passages from the start to the goal,
/// and no other change.
std::optional<Fault> find_fault(const rd::Image& puzzle, const rd::Image& answer);

}  // namespace puzzles
