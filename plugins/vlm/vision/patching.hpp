// Qwen's preprocessing: a picture keeps about its size and shape, and becomes a grid of tokens.
#pragma once

#include <array>

#include "vision/resample.hpp"

namespace vlm {

struct Patching {
  int patch_size;
  int merge_size;  ///< Each square of this many patches a side becomes one token.
  int frames;      ///< A picture is repeated as this many frames of a video.
  int64_t min_pixels = 0;
  int64_t max_pixels = 0;
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};

  /// A token's side, in pixels.
  int token_side() const { return patch_size * merge_size; }

  /// The picture's size in tokens. Throws RD_BAD_INPUT for one that is too narrow.
  Size tokens(const rd::Image& image) const;
};

}  // namespace vlm
