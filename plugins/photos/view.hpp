// Shows a photograph on a white square.
#pragma once

#include <filesystem>
#include <redraft/cxx/value.hpp>

namespace photos {

/// View 0 is the picture, centred and as large as fits. View 1 is its mirror image. Each later one
/// is smaller and elsewhere, and every second one is mirrored.
rd::Image view_of(const std::filesystem::path& file, int64_t view, int size);

}  // namespace photos
