#pragma once

#include <redraft/cxx/shared.hpp>

namespace vlm {

struct Size {
  int width;
  int height;
};

enum class Filter { lanczos, bicubic };

/// Resamples an RGB image. The result equals Pillow's in every pixel.
rd::Image resample(const rd::Image& image, Size size, Filter filter = Filter::lanczos);

}  // namespace vlm
