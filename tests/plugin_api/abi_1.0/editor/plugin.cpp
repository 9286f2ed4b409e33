// Mirrors or flips a picture.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>

namespace {

rd::Image reflect(const rd::Image& from, bool mirror) {
  // Inputs are read-only, so draw on a new image.
  rd::Image to = rd::create_image(from.width(), from.height(), from.channels());
  const size_t width = from.width();
  const size_t height = from.height();
  const size_t channels = from.channels();
  auto next = to.writable_pixels().begin();
  for (size_t y = 0; y < height; ++y) {
    for (size_t x = 0; x < width; ++x) {
      const size_t column = mirror ? width - 1 - x : x;
      const size_t row = mirror ? y : height - 1 - y;
      next = std::copy_n(&from.pixels()[(row * width + column) * channels], channels, next);
    }
  }
  return to;
}

class Editor : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    const std::string& instruction = item.input["instruction"].text();
    const rd::List& images = item.input["images"].list();
    if (images.empty() || (instruction != "mirror" && instruction != "flip")) {
      throw rd::bad_input("give a picture, and say 'mirror' or 'flip'");
    }
    return {{"image", reflect(images.front().image(), instruction == "mirror")}};
  }
};

}  // namespace

RD_PLUGIN(rd::component<Editor>("editor"))
