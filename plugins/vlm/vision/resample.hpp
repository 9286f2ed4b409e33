#pragma once

#include <redraft/cxx/shared.hpp>

namespace vlm {

struct Size {
  int width;
  int height;
};

/// Lanczos resampling of an RGB image, equal to Pillow's in every pixel.
rd::Image resample(const rd::Image& image, Size size);

}  // namespace vlm
