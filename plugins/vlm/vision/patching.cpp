#include "vision/patching.hpp"

#include <fmt/format.h>

#include <cmath>
#include <redraft/cxx/error.hpp>

namespace vlm {

// The arithmetic is transformers', whose roundings decide the number of tokens.
Size Patching::tokens(const rd::Image& image) const {
  const double width = image.width();
  const double height = image.height();
  constexpr int most_elongated = 200;
  if (std::max(width, height) / std::min(width, height) > most_elongated) {
    throw rd::bad_input(
        fmt::format(
            "a picture is {}x{}, and Qwen takes none with one side over {} times the other",
            width,
            height,
            most_elongated));
  }
  const double side = token_side();
  double columns = std::nearbyint(width / side);  // Ties go to the even number.
  double rows = std::nearbyint(height / side);
  const double area = columns * rows * side * side;
  if (const auto most = static_cast<double>(max_pixels); area > most) {
    const double excess = std::sqrt(width * height / most);
    columns = std::max(std::floor(width / excess / side), 1.0);
    rows = std::max(std::floor(height / excess / side), 1.0);
  } else if (const auto least = static_cast<double>(min_pixels); area < least) {
    const double shortfall = std::sqrt(least / (width * height));
    columns = std::ceil(width * shortfall / side);
    rows = std::ceil(height * shortfall / side);
  }
  return {static_cast<int>(columns), static_cast<int>(rows)};
}

}  // namespace vlm
