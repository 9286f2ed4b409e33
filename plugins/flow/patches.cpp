#include "patches.hpp"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/ones.h>

namespace flow {
namespace {

constexpr double half_range = 127.5;

at::Tensor pixels_of(const rd::Image& image) {
  return at::from_blob(
      image.c().pixels, {image.height(), image.width(), image.channels()}, at::kByte);
}

}  // namespace

at::Tensor Canvas::to_patches(const rd::Image& image) const {
  const at::Tensor pixels = pixels_of(image).to(at::kFloat);
  const at::Tensor padded = at::ones({rows() * patch_size, columns() * patch_size, 3});
  const at::Tensor covered = padded.slice(0, 0, height).slice(1, 0, width);
  const at::Tensor colours = pixels.slice(2, 0, 3).div(half_range).sub_(1);
  if (image.channels() == 4) {
    covered.lerp_(colours, pixels.slice(2, 3).div(255));
  } else {
    covered.copy_(colours);
  }
  return padded.view({rows(), patch_size, columns(), -1}).transpose(1, 2).reshape({patches(), -1});
}

at::Tensor Canvas::blank() const {
  return at::ones({patches(), patch_values()});
}

std::vector<rd::Image> Canvas::to_images(const at::Tensor& latents) const {
  const at::Tensor pixels =
      latents.nan_to_num().add_(1).mul_(half_range).round_().clamp_(0, 255).to(at::kCPU, at::kByte);
  const at::Tensor padded = pixels.view({-1, rows(), columns(), patch_size, 3 * patch_size})
                                .transpose(2, 3)
                                .reshape({-1, rows() * patch_size, columns() * patch_size, 3});
  std::vector<rd::Image> images;
  for (const at::Tensor& one : padded.slice(1, 0, height).slice(2, 0, width).unbind()) {
    images.push_back(rd::create_image(static_cast<int>(width), static_cast<int>(height)));
    pixels_of(images.back()).copy_(one);
  }
  return images;
}

}  // namespace flow
