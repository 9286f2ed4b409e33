#include "jigsaw/tiles.hpp"

#include <fmt/format.h>

#include <cmath>

namespace puzzles {
namespace {

constexpr int min_tiles_across = 2;
constexpr int max_tiles_across = 8;
constexpr int least_tile_pixels = 16;
constexpr int patches_across = 8;

}  // namespace

Tiling tiling_of(const rd::Image& picture, const rd::Value& size) {
  const int64_t across = size.is_null() ? 0 : size.integer();
  if (across < min_tiles_across || across > max_tiles_across) {
    throw rd::bad_port("size", "'size' must be the number of tiles on each side, from 2 to 8");
  }
  const Tiling tiling{static_cast<int>(across), picture.width()};
  if (picture.height() != tiling.pixels || tiling.pixels % across != 0 ||
      tiling.step() < least_tile_pixels) {
    throw rd::bad_port(
        "images",
        fmt::format(
            "a {0}x{1} picture is not a jigsaw of {2}x{2} square tiles of 16 pixels or more; "
            "puzzles/jigsaw_cutter makes one from any picture",
            picture.width(),
            picture.height(),
            across));
  }
  return tiling;
}

rd::Image rearranged(const rd::Image& picture, Tiling tiling, const Order& order) {
  rd::Image result = copy_of(picture);
  for (int place = 0; place < tiling.count(); ++place) {
    const Box to = tiling.square(place);
    paste(picture, tiling.square(order[place]), result, {to.left, to.top});
  }
  return result;
}

Thumbnail::Thumbnail(const rd::Image& picture, Box tile) {
  const Box inner = tile.inset(tile.width() / 16);
  const Tiling patches{patches_across, inner.width()};
  for (int patch = 0; patch < patches.count(); ++patch) {
    const Colour colour = mean_colour(picture, patches.square(patch).moved(inner.left, inner.top));
    values_.insert(values_.end(), colour.begin(), colour.end());
  }
}

Thumbnail::Thumbnail(std::span<const Thumbnail> tiles) {
  for (const Thumbnail& tile : tiles) {
    values_.insert(values_.end(), tile.values_.begin(), tile.values_.end());
  }
}

Thumbnail::Channels Thumbnail::mean() const {
  Channels mean{};
  for (size_t at = 0; at < values_.size(); ++at) {
    mean[at % 3] += 3 * values_[at] / static_cast<double>(values_.size());
  }
  return mean;
}

double Thumbnail::distance(const Thumbnail& other) const {
  double sum = 0;
  for (size_t at = 0; at < values_.size(); ++at) {
    sum += std::pow(values_[at] - other.values_[at], 2);
  }
  return std::sqrt(sum / static_cast<double>(values_.size()));
}

double Thumbnail::contrast() const {
  const Channels middle = mean();
  Thumbnail flat = *this;
  for (size_t at = 0; at < values_.size(); ++at) {
    flat.values_[at] = middle[at % 3];
  }
  return distance(flat);
}

void Thumbnail::undo(double gain, const Channels& tint) {
  for (size_t at = 0; at < values_.size(); ++at) {
    values_[at] = (values_[at] - tint[at % 3]) / gain;
  }
}

std::vector<Thumbnail> thumbnails_of(const rd::Image& picture, Tiling tiling, Point shift) {
  std::vector<Thumbnail> thumbnails;
  thumbnails.reserve(tiling.count());
  for (int place = 0; place < tiling.count(); ++place) {
    thumbnails.emplace_back(picture, tiling.square(place).moved(shift.x, shift.y));
  }
  return thumbnails;
}

}  // namespace puzzles
