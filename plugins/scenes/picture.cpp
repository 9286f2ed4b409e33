#include "picture.hpp"

#include <algorithm>
#include <cmath>
#include <redraft/sdk/host.hpp>

namespace scenes {
namespace {

using Rgb = std::array<uint8_t, 3>;

// Models take mid-grey as zero, so they learn to tell the shapes apart much sooner than on white.
constexpr Rgb background{128, 128, 128};

// In the order of Colour, and then the background.
constexpr std::array<Rgb, 5> palette{
    {{220, 30, 30}, {20, 160, 50}, {30, 70, 230}, {240, 200, 0}, background}};

constexpr int samples_across = 8;
constexpr int max_stray_samples = 12;  // Of a cell's 64. The smallest shape covers 24.

/// A place in a cell, from -0.5 to 0.5 each way.
struct Spot {
  double x;
  double y;
};

double squared(double value) {
  return value * value;
}

bool covers(Shape shape, Spot spot) {
  constexpr double reach = 0.375;
  if (shape == Shape::ring) {
    const double squared_radius = squared(spot.x) + squared(spot.y);
    return squared_radius > squared(0.25) && squared_radius < squared(0.45);
  }
  const double half_width = shape == Shape::square ? reach : (spot.y + 0.5) / 2;
  return std::abs(spot.y) < reach && std::abs(spot.x) < half_width;
}

Rgb colour_of(std::optional<Kind> content, Spot spot) {
  const bool inked = content && covers(content->shape, spot);
  return inked ? palette.at(static_cast<size_t>(content->colour)) : background;
}

/// Where a pixel's centre is within its cell, along an axis of this length.
double within_cell(int pixel, int length) {
  return std::fmod((pixel + 0.5) * side / length, 1.0) - 0.5;
}

Rgb nearest_in_palette(const uint8_t* pixel) {
  return std::ranges::min(palette, {}, [&](const Rgb& colour) {
    return squared(pixel[0] - colour[0]) + squared(pixel[1] - colour[1]) +
           squared(pixel[2] - colour[2]);
  });
}

struct Sample {
  Spot spot;
  Rgb colour;
};

std::vector<Sample> sample_cell(const rd::Image& image, int cell) {
  const auto pixel_of = [](int line, int sample, int length) {
    return static_cast<int>((line + (sample + 0.5) / samples_across) * length / side);
  };
  std::vector<Sample> samples;
  for (int down = 0; down < samples_across; ++down) {
    for (int across = 0; across < samples_across; ++across) {
      const int x = pixel_of(cell % side, across, image.width());
      const int y = pixel_of(cell / side, down, image.height());
      const size_t offset = (static_cast<size_t>(y) * image.width() + x) * image.channels();
      const Spot spot{within_cell(x, image.width()), within_cell(y, image.height())};
      const uint8_t* pixel = &image.pixels()[offset];
      const bool transparent = image.channels() == 4 && pixel[3] < 128;
      samples.push_back({spot, transparent ? background : nearest_in_palette(pixel)});
    }
  }
  return samples;
}

}  // namespace

rd::Image draw_scene(const Scene& scene, int cell_pixels) {
  const int length = side * cell_pixels;
  rd::Image image = rd::create_image(length, length);
  auto next = image.writable_pixels().begin();
  for (int y = 0; y < length; ++y) {
    for (int x = 0; x < length; ++x) {
      const std::optional<Kind> content = scene[y / cell_pixels * side + x / cell_pixels];
      const Rgb colour = content
                             ? colour_of(content, {within_cell(x, length), within_cell(y, length)})
                             : background;
      next = std::ranges::copy(colour, next).out;
    }
  }
  return image;
}

Detection read_scene(const rd::Image& image) {
  const std::vector<Kind> kinds = all_kinds();
  std::vector<std::optional<Kind>> contents{std::nullopt};
  contents.insert(contents.end(), kinds.begin(), kinds.end());

  Detection detection;
  for (int cell = 0; cell < cell_count; ++cell) {
    const std::vector<Sample> samples = sample_cell(image, cell);
    const auto strays = [&](std::optional<Kind> content) {
      return std::ranges::count_if(samples, [&](const Sample& sample) {
        return sample.colour != colour_of(content, sample.spot);
      });
    };
    const std::optional<Kind> likeliest = std::ranges::min(contents, {}, strays);
    if (strays(likeliest) <= max_stray_samples) {
      detection.scene[cell] = likeliest;
    } else if (!detection.unclear) {
      detection.unclear = cell;
    }
  }
  return detection;
}

}  // namespace scenes
