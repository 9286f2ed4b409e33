// How a scene looks: at most one shape in each square cell, on grey.
#pragma once

#include <redraft/cxx/shared.hpp>

#include "scene.hpp"

namespace scenes {

rd::Image draw_scene(const Scene& scene, int cell_pixels);

struct Detection {
  Scene scene;
  std::optional<int> unclear;  ///< The first cell that is neither empty nor one known shape.
};

/// Takes a picture of any size as the whole grid.
Detection read_scene(const rd::Image& image);

}  // namespace scenes
