// A user's mask, turned into the API's: transparent where the picture is to change.
#pragma once

#include <redraft/sdk/http/pictures.hpp>

namespace openai {

/// `edits` is the option `mask_edits`.
inline bool is_marked(const rd::Image& mask, size_t position, std::string_view edits) {
  constexpr int half = 128;
  const std::span<const uint8_t> pixel = mask.pixels().subspan(position * mask.channels());
  const bool is_transparent = mask.channels() == 4 && pixel[3] < half;
  if (edits == "transparent") {
    return is_transparent;
  }
  if (is_transparent) {
    throw rd::bad_input(
        "the mask has transparent parts; if they are what should change, set "
        "mask_edits = \"transparent\", and otherwise save it in black and white");
  }
  const bool is_light = pixel[0] + pixel[1] + pixel[2] >= 3 * half;
  return is_light == (edits == "white");
}

inline rd::Image service_mask(const rd::Image& mask, rd::http::Size size, std::string_view edits) {
  rd::Image result = rd::create_image(size.width, size.height, 4);
  const std::span<uint8_t> pixels = result.writable_pixels();
  std::ranges::fill(pixels, 0);
  const auto nearest = [](size_t at, size_t from, size_t to) {
    return (2 * at + 1) * from / (2 * to);
  };
  bool marks_something = false;
  for (int y = 0; y < size.height; ++y) {
    const size_t row = nearest(y, mask.height(), size.height) * mask.width();
    for (int x = 0; x < size.width; ++x) {
      const bool marked = is_marked(mask, row + nearest(x, mask.width(), size.width), edits);
      pixels[(static_cast<size_t>(y) * size.width + x) * 4 + 3] = marked ? 0 : 255;
      marks_something = marks_something || marked;
    }
  }
  if (!marks_something) {
    throw rd::bad_input(
        "no part of the mask is " + std::string(edits) +
        ", so nothing would change; 'mask_edits' says how to read it");
  }
  return result;
}

}  // namespace openai
