#include "shared/verifier.hpp"

#include "shared/render.hpp"

namespace puzzles {
namespace {

constexpr double max_stretch = 1.25;
constexpr double most_progress_when_wrong = 0.9;

bool has_shape_of(const rd::Image& puzzle, const rd::Image& answer) {
  const double stretch = 1.0 * answer.width() * puzzle.height() / answer.height() / puzzle.width();
  return std::max(stretch, 1 / stretch) <= max_stretch;
}

}  // namespace

const rd::Image& puzzle_picture(const rd::Record& input) {
  const rd::Value& images = input["images"];
  if (images.is_null() || images.list().empty()) {
    throw rd::bad_port("images", "'images' is empty; bind it to the picture of the puzzle");
  }
  return images.list().front().image();
}

rd::Record Verifier::process(const rd::Item& item) {
  const rd::Image& puzzle = puzzle_picture(item.input);
  const rd::Image& answer = item.input["output"].image();
  const auto fitted = [&](const rd::Image& image) {
    return stretched(image, puzzle.width(), puzzle.height());
  };
  // Inspecting comes first, so that a picture of no puzzle is an error whatever the answer.
  Finding finding = inspect(fitted(puzzle), fitted(answer), item.input);
  if (!has_shape_of(puzzle, answer)) {
    finding = {Fault{"The picture's shape has changed.", "Keep the puzzle's own shape."}, 0};
  }
  const std::optional<Fault>& fault = finding.fault;
  return {
      {"verdict", !fault},
      {"confidence", fault ? 0.0 : 1.0},
      {"explanation", fault ? std::string_view(fault->explanation) : success_explanation_},
      {"edit", fault ? fault->edit : ""},
      {"progress", fault ? most_progress_when_wrong * finding.done : 1.0}};
}

}  // namespace puzzles
