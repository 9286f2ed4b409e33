#include "vision/tiling.hpp"

#include <algorithm>

namespace vlm {
namespace {

/// `size` with its long side set to `edge`, and the short one scaled and then passed to `adjust`.
/// The arithmetic is transformers', whose roundings decide the number of tiles.
template <class Adjust>
Size with_long_side(Size size, int edge, Adjust adjust) {
  const double aspect = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height) {
    return {edge, std::max(adjust(static_cast<int>(edge / aspect)), 1)};
  }
  return {std::max(adjust(static_cast<int>(edge * aspect)), 1), edge};
}

Size scaled(const rd::Image& image, int longest_edge) {
  const auto make_even = [](int side) { return side + side % 2; };
  return with_long_side({image.width(), image.height()}, longest_edge, make_even);
}

Size in_whole_tiles(Size size, int tile_size) {
  const auto round_up = [=](int side) {
    return (std::max(side, 1) + tile_size - 1) / tile_size * tile_size;
  };
  return with_long_side(size, round_up(std::max(size.width, size.height)), round_up);
}

/// Returns the end of what it wrote.
float* write_tile(const Tiling& tiling, const rd::Image& image, int row, int column, float* next) {
  const size_t side = tiling.tile_size;
  const std::span<const uint8_t> pixels = image.pixels();
  for (size_t channel = 0; channel < 3; ++channel) {
    for (size_t y = row * side; y < (row + 1) * side; ++y) {
      for (size_t x = column * side; x < (column + 1) * side; ++x) {
        const auto level = static_cast<float>(pixels[(y * image.width() + x) * 3 + channel]) / 255;
        *next++ = (level - tiling.mean[channel]) / tiling.deviation[channel];
      }
    }
  }
  return next;
}

}  // namespace

Grid Tiling::grid(const rd::Image& image) const {
  const Size size = in_whole_tiles(scaled(image, longest_edge), tile_size);
  const Grid grid{size.height / tile_size, size.width / tile_size};
  return split && grid.rows * grid.columns > 1 ? grid : Grid{};
}

void Tiling::write_tiles(const rd::Image& image, float* pixels) const {
  const Size size = scaled(image, longest_edge);
  rd::Image picture = resample(image, size);
  if (split) {
    picture = resample(picture, in_whole_tiles(size, tile_size));
  }
  const auto [rows, columns] = grid(image);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      pixels = write_tile(*this, picture, row, column, pixels);
    }
  }
  write_tile(*this, resample(picture, {tile_size, tile_size}), 0, 0, pixels);
}

}  // namespace vlm
