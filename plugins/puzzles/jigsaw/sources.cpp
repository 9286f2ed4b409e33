#include "jigsaw/sources.hpp"

#include <numeric>

#include "jigsaw/artwork.hpp"
#include "jigsaw/verify.hpp"
#include "shared/render.hpp"

namespace puzzles {
namespace {

Tiling chosen_tiling(const rd::Record& options) {
  const auto size = static_cast<int>(options["size"].integer());
  return {size, size * static_cast<int>(options["tile"].integer())};
}

/// Leaves no tile in its place, so that the puzzle itself earns no progress.
Order random_derangement(int count, uint64_t seed) {
  rd::Random random(seed);
  Order sorted(count);
  std::iota(sorted.begin(), sorted.end(), 0);
  Order order = sorted;
  while (!std::ranges::equal(order, sorted, std::not_equal_to())) {
    random.shuffle(order);
  }
  return order;
}

/// The picture after each swap, where a swap brings the first missing tile to its place.
rd::List swapping_frames(const rd::Image& whole, Tiling tiling, Order order) {
  rd::List frames;
  for (int place = 0; place < tiling.count(); ++place) {
    if (order[place] != place) {
      std::swap(order[place], *std::ranges::find(order, place));
      frames.emplace_back(rearranged(whole, tiling, order));
    }
  }
  return frames;
}

std::string solution_text(Tiling tiling, const Order& order) {
  std::string text;
  for (int place = 0; place < tiling.count(); ++place) {
    text += place == 0 ? "" : " ";
    text += tiling.name(static_cast<int>(std::ranges::find(order, place) - order.begin()));
  }
  return text;
}

std::string jigsaw_prompt(int size) {
  return fmt::format(
      "This picture was cut into {0}x{0} square tiles, which were shuffled. Put each tile back in "
      "its place, without turning or changing it.",
      size);
}

rd::Record jigsaw_fields(const rd::Image& whole, const rd::Record& options, uint64_t seed) {
  const Tiling tiling = chosen_tiling(options);
  const Order order = random_derangement(tiling.count(), seed);
  const rd::Image shuffled = rearranged(whole, tiling, order);
  if (!compare_tiles(whole, shuffled, tiling).fault) {
    throw rd::bad_port(
        "images",
        "the picture's tiles look alike, so it makes no jigsaw; use one with more detail");
  }
  return {
      {"puzzle", "jigsaw"},
      {"prompt",
       options["prompt"].is_null() ? jigsaw_prompt(tiling.size) : options["prompt"].text()},
      {"images", rd::List{shuffled}},
      {"size", tiling.size},
      {"solution", solution_text(tiling, order)},
      {"reference", whole},
      {"frames", options["frames"].boolean() ? swapping_frames(whole, tiling, order) : rd::List()}};
}

}  // namespace

void JigsawSource::item(int64_t index, rd::Record& fields) {
  const uint64_t seed = rd::derive(item_seed(options_, index), options_["split"].text());
  const rd::Image whole = generate_artwork(chosen_tiling(options_), seed);
  fields = jigsaw_fields(whole, options_, rd::derive(seed, "order"));
  fields.set("id", item_id(options_, index));
}

rd::Record JigsawCutter::process(const rd::Item& item) {
  const rd::Image whole = middle_square(puzzle_picture(item.input), chosen_tiling(options_).pixels);
  // The item's seed differs from stage to stage, and a picture should give each the same puzzle.
  uint64_t seed = item_seed(options_, 0);
  for (const uint8_t value : whole.pixels()) {
    seed = rd::derive(seed, value);
  }
  return jigsaw_fields(whole, options_, seed);
}

}  // namespace puzzles
