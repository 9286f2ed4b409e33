#include "jigsaw/verify.hpp"

#include "shared/render.hpp"

namespace puzzles {
namespace {

constexpr double most_tint = 24;
constexpr double least_gain = 0.8;

// In the units of Thumbnail::distance.
constexpr double distance_unseen = 3;
constexpr double distance_of_noise = 10;
constexpr double share_of_contrast_lost = 0.3;

/// Takes out the whole answer's cast and loss of contrast, which no order of its tiles changes.
std::vector<Thumbnail> corrected(std::vector<Thumbnail> seen, const Thumbnail& wanted) {
  const Thumbnail all(seen);
  const double gain = std::clamp((all.contrast() + 1) / (wanted.contrast() + 1), least_gain, 1.0);
  Thumbnail::Channels tint{};
  std::ranges::transform(all.mean(), wanted.mean(), tint.begin(), [&](double is, double was) {
    return std::clamp(is - gain * was, -most_tint, most_tint);
  });
  for (Thumbnail& thumbnail : seen) {
    thumbnail.undo(gain, tint);
  }
  return seen;
}

bool shows(const Thumbnail& seen, const Thumbnail& tile) {
  return seen.distance(tile) <= distance_of_noise + share_of_contrast_lost * tile.contrast();
}

std::optional<Fault> fault_in_tile(
    const Thumbnail& seen, const std::vector<Thumbnail>& tiles, Tiling tiling, int place) {
  const auto distance = [&](const Thumbnail& tile) { return seen.distance(tile); };
  const auto nearest = std::ranges::min_element(tiles, {}, distance);
  const std::string name = tiling.name(place);
  if (distance(*nearest) + distance_unseen < distance(tiles[place]) && shows(seen, *nearest)) {
    const std::string home = tiling.name(static_cast<int>(nearest - tiles.begin()));
    return Fault{
        "The tile at " + name + " belongs at " + home + ".",
        "Move the tile at " + name + " to " + home + ", and use each tile once."};
  }
  if (!shows(seen, tiles[place])) {
    return Fault{
        "The tile at " + name + " is none of the puzzle's.",
        "Put one of the puzzle's tiles at " + name + ", unturned and unchanged."};
  }
  return std::nullopt;
}

Finding compare_thumbnails(
    const std::vector<Thumbnail>& seen, const std::vector<Thumbnail>& tiles, Tiling tiling) {
  Finding finding;
  int in_place = 0;
  for (int place = 0; place < tiling.count(); ++place) {
    std::optional<Fault> fault = fault_in_tile(seen[place], tiles, tiling, place);
    in_place += fault ? 0 : 1;
    if (!finding.fault) {
      finding.fault = std::move(fault);
    }
  }
  finding.done = static_cast<double>(in_place) / tiling.count();
  return finding;
}

}  // namespace

Finding compare_tiles(const rd::Image& whole, const rd::Image& answer, Tiling tiling) {
  const std::vector<Thumbnail> tiles = thumbnails_of(whole, tiling);
  const Thumbnail wanted(tiles);
  const auto moved_by = [&](Point shift) {
    return compare_thumbnails(
        corrected(thumbnails_of(answer, tiling, shift), wanted), tiles, tiling);
  };
  // One pixel's shift can bring an edge out of a plain tile's rim.
  Finding best = moved_by({0, 0});
  for (const Point shift : {Point{1, 0}, {-1, 0}, {0, 1}, {0, -1}}) {
    if (!best.fault) {
      break;
    }
    if (Finding other = moved_by(shift); other.done > best.done) {
      best = std::move(other);
    }
  }
  return best;
}

Finding JigsawVerifier::inspect(
    const rd::Image& puzzle, const rd::Image& answer, const rd::Record& input) const {
  const Tiling tiling = tiling_of(puzzle, input["size"]);
  const rd::Image whole = stretched(input["reference"].image(), tiling.pixels, tiling.pixels);
  return compare_tiles(whole, answer, tiling);
}

}  // namespace puzzles
