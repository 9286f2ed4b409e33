#include "jigsaw/artwork.hpp"

#include <fmt/format.h>

#include <redraft/cxx/random.hpp>
#include <redraft/sdk/host.hpp>

#include "jigsaw/solve.hpp"
#include "shared/render.hpp"

namespace puzzles {
namespace {

constexpr int tile_units = 100;
constexpr double least_tile_distance = 20;

std::string random_colour(rd::Random& random) {
  return fmt::format("#{:06x}", random.below(1U << 24));
}

// Each draw is a statement of its own, as the order of a call's arguments is up to the compiler.
std::string random_shape(int column, int row, rd::Random& random) {
  constexpr std::array outlines{
      "M-1 0A1 1 0 0 0 1 0A1 1 0 0 0-1 0",
      "M-1-.5H1V.5H-1Z",
      "M1.2 0L-.7 .9V-.9Z",
      "M-2.5-.15H2.5V.15H-2.5Z"};
  const char* outline = outlines[random.below(outlines.size())];
  const double x = (column + random.uniform()) * tile_units;
  const double y = (row + random.uniform()) * tile_units;
  const uint64_t angle = random.below(360);
  const uint64_t radius = 25 + random.below(30);
  return fmt::format(
      "<path d='{}' transform='translate({:.1f} {:.1f}) rotate({}) scale({})' fill='{}'/>",
      outline,
      x,
      y,
      angle,
      radius,
      random_colour(random));
}

std::string random_gradient(std::string_view name, bool is_downward, rd::Random& random) {
  const std::string from = random_colour(random);
  return fmt::format(
      "<linearGradient id='{0}' x2='{1}' y2='{2}'><stop stop-color='{3}'/>"
      "<stop offset='1' stop-color='{4}'/></linearGradient>"
      "<rect width='100%' height='100%' fill='url(#{0})' fill-opacity='.6'/>",
      name,
      is_downward ? 0 : 1,
      is_downward ? 1 : 0,
      from,
      random_colour(random));
}

rd::Image random_artwork(Tiling tiling, rd::Random& random) {
  std::string elements = random_gradient("across", false, random);
  elements += random_gradient("down", true, random);
  for (int shape = 0; shape < 2 * tiling.count(); ++shape) {
    elements += random_shape(shape % tiling.size, shape / tiling.size % tiling.size, random);
  }
  return draw_svg(tiling.pixels, tiling.size * tile_units, elements);
}

bool has_distinct_tiles(const rd::Image& picture, Tiling tiling) {
  const std::vector<Thumbnail> thumbnails = thumbnails_of(picture, tiling);
  return std::ranges::all_of(thumbnails, [&](const Thumbnail& thumbnail) {
    const auto is_alike = [&](const Thumbnail& other) {
      return thumbnail.distance(other) < least_tile_distance;
    };
    return std::ranges::count_if(thumbnails, is_alike) == 1;
  });
}

}  // namespace

rd::Image generate_artwork(Tiling tiling, uint64_t seed) {
  rd::Random random(seed);
  while (true) {
    rd::throw_if_cancelled();
    rd::Image picture = random_artwork(tiling, random);
    if (has_distinct_tiles(picture, tiling) &&
        std::ranges::is_sorted(solve_jigsaw(picture, tiling))) {
      return picture;
    }
  }
}

}  // namespace puzzles
