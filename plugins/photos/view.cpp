#include "view.hpp"

#include <cmath>
#include <fstream>
#include <redraft/cxx/random.hpp>
#include <redraft/sdk/host.hpp>
#include <vips/vips8>

namespace photos {
namespace {

using vips::VImage;

rd::Image decode(const std::filesystem::path& file) {
  std::error_code failure;
  const uintmax_t size = file_size(file, failure);
  rd::Bytes bytes(failure ? 0 : size);
  if (failure || !std::ifstream(file, std::ios::binary)
                      .read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
    throw rd::bad_input(file.string() + ": cannot open the picture");
  }
  try {
    return rd::decode_image(bytes);
  } catch (const rd::Error& error) {
    throw rd::Error(error.status(), file.string() + ": " + error.what());
  }
}

}  // namespace

rd::Image view_of(const std::filesystem::path& file, int64_t view, int size) {
  const rd::Image picture = decode(file);  // The host starts libvips, with its cache off.
  const std::vector<double> white{255, 255, 255};
  const auto on_white = [&] { return VImage::option()->set("background", white); };
  VImage image = VImage::new_from_memory(
      picture.c().pixels,
      picture.pixels().size(),
      picture.width(),
      picture.height(),
      picture.channels(),
      VIPS_FORMAT_UCHAR);
  image = picture.channels() == 4 ? image.flatten(on_white()) : image;
  image = view % 2 == 1 ? image.fliphor() : image;

  constexpr double smallest = 0.75;
  rd::Random random(view);
  const auto vary = [&](double whole) { return view < 2 ? whole : random.uniform(); };
  const double side = size * std::lerp(smallest, 1, vary(1));
  const double scale = side / std::max(image.width(), image.height());
  const auto factor = [&](int length) {
    return std::max(std::round(length * scale), 1.0) / length;
  };
  image =
      image.resize(factor(image.width()), VImage::option()->set("vscale", factor(image.height())));
  const auto left = static_cast<int>((size - image.width()) * vary(0.5));
  const auto top = static_cast<int>((size - image.height()) * vary(0.5));
  image = image.embed(left, top, size, size, on_white());

  rd::Image shown = rd::create_image(size, size);
  const std::span pixels = shown.writable_pixels();
  image.write(
      VImage::new_from_memory(pixels.data(), pixels.size(), size, size, 3, VIPS_FORMAT_UCHAR));
  return shown;
}

}  // namespace photos
