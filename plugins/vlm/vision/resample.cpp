// libvips has these filters too, but the models learnt on Pillow's, whose fixed-point weights
// and rounding between the two passes give other pixels.
#include "vision/resample.hpp"

#include <cmath>
#include <numbers>
#include <numeric>
#include <redraft/sdk/host.hpp>

namespace vlm {
namespace {

constexpr int channels = 3;
constexpr int fraction_bits = 22;

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

/// How far from its centre a filter reaches.
double reach(Filter filter) {
  return filter == Filter::lanczos ? 3 : 2;
}

double weight_at(Filter filter, double offset) {
  const double x = std::abs(offset);
  if (x >= reach(filter)) {
    return 0;
  }
  if (filter == Filter::lanczos) {
    return sinc(x) * sinc(x / reach(filter));
  }
  constexpr double a = -0.5;
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

/// The run of source pixels that makes one target pixel.
struct Window {
  size_t first;
  std::vector<int32_t> weights;
};

Window window_for(int target, int source_size, int target_size, Filter filter) {
  const double scale = static_cast<double>(source_size) / target_size;
  const double spread = std::max(scale, 1.0);
  const double centre = (target + 0.5) * scale;
  const double radius = reach(filter) * spread;
  const int first = std::max(static_cast<int>(std::floor(centre - radius + 0.5)), 0);
  const int end = std::min(static_cast<int>(std::floor(centre + radius + 0.5)), source_size);

  std::vector<double> weights;
  for (int source = first; source < end; ++source) {
    weights.push_back(weight_at(filter, (source - centre + 0.5) * (1 / spread)));
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  Window window{static_cast<size_t>(first), {}};
  for (const double weight : weights) {
    window.weights.push_back(
        static_cast<int32_t>(std::lround(weight / total * (1 << fraction_bits))));
  }
  return window;
}

uint8_t blend(const Window& window, const uint8_t* line, size_t stride) {
  int32_t sum = 1 << (fraction_bits - 1);
  for (size_t i = 0; i < window.weights.size(); ++i) {
    sum += line[(window.first + i) * stride] * window.weights[i];
  }
  return static_cast<uint8_t>(std::clamp(sum >> fraction_bits, 0, 255));
}

rd::Image with_width(const rd::Image& image, int width, Filter filter) {
  std::vector<Window> windows(width);
  for (int x = 0; x < width; ++x) {
    windows[x] = window_for(x, image.width(), width, filter);
  }
  rd::Image result = rd::create_image(width, image.height());
  uint8_t* next = result.writable_pixels().data();
  const size_t row_size = static_cast<size_t>(image.width()) * channels;
  for (int y = 0; y < image.height(); ++y) {
    for (const Window& window : windows) {
      for (int channel = 0; channel < channels; ++channel) {
        *next++ = blend(window, &image.pixels()[y * row_size + channel], channels);
      }
    }
  }
  return result;
}

rd::Image with_height(const rd::Image& image, int height, Filter filter) {
  rd::Image result = rd::create_image(image.width(), height);
  uint8_t* next = result.writable_pixels().data();
  const size_t row_size = static_cast<size_t>(image.width()) * channels;
  for (int y = 0; y < height; ++y) {
    const Window window = window_for(y, image.height(), height, filter);
    for (size_t column = 0; column < row_size; ++column) {
      *next++ = blend(window, &image.pixels()[column], row_size);
    }
  }
  return result;
}

}  // namespace

rd::Image resample(const rd::Image& image, Size size, Filter filter) {
  const rd::Image wide =
      size.width == image.width() ? image : with_width(image, size.width, filter);
  return size.height == wide.height() ? wide : with_height(wide, size.height, filter);
}

}  // namespace vlm
