// A picture's square tiles: moving them, and telling them apart.
#pragma once

#include <redraft/cxx/value.hpp>
#include <span>
#include <vector>

#include "shared/tiling.hpp"

namespace puzzles {

/// For each place, the place in another picture from which its tile comes.
using Order = std::vector<int>;

/// Throws RD_BAD_INPUT unless the picture is a square of `size` by `size` whole tiles.
Tiling tiling_of(const rd::Image& picture, const rd::Value& size);

rd::Image rearranged(const rd::Image& picture, Tiling tiling, const Order& order);

/// A tile as 8x8 mean colours, less the rim where an editor may leave a seam.
class Thumbnail {
 public:
  using Channels = std::array<double, 3>;

  Thumbnail(const rd::Image& picture, Box tile);

  /// Of all their colours together.
  explicit Thumbnail(std::span<const Thumbnail> tiles);

  Channels mean() const;

  // Root mean squares, on the scale of 0 to 255.
  double distance(const Thumbnail& other) const;
  double contrast() const;

  /// Gives the colours as they were before being multiplied by `gain`, and `tint` added.
  void undo(double gain, const Channels& tint);

 private:
  std::vector<double> values_;  // Red, green and blue by turns.
};

/// `shift` is at most a pixel each way, which a rim has room for.
std::vector<Thumbnail> thumbnails_of(const rd::Image& picture, Tiling tiling, Point shift = {});

}  // namespace puzzles
