// What the verifiers share.
#pragma once

#include <redraft/sdk/component.hpp>

#include "shared/pixels.hpp"

namespace puzzles {

/// What is wrong with an answer, and the instruction that would mend it.
struct Fault {
  std::string explanation;
  std::string edit;
};

struct Finding {
  std::optional<Fault> fault;
  double done = 1;  ///< The share of the puzzle that is solved.
};

/// The first of the input `images`.
const rd::Image& puzzle_picture(const rd::Record& input);

class Verifier : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) final;

 protected:
  explicit Verifier(std::string_view success_explanation)
      : success_explanation_(success_explanation) {}

 private:
  /// Both pictures are opaque and of one size. Throws RD_BAD_INPUT when `puzzle` shows no puzzle.
  virtual Finding inspect(
      const rd::Image& puzzle, const rd::Image& answer, const rd::Record& input) const = 0;

  std::string_view success_explanation_;
};

}  // namespace puzzles
