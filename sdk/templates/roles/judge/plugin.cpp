// Scores a picture's brightness and contrast, from 0 to 1.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>

namespace {

class Judge : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    const rd::Image& image = item.input["output"].image();
    double sum = 0;
    int darkest = 255;
    int lightest = 0;
    for (size_t pixel = 0; pixel < image.pixels().size(); pixel += image.channels()) {
      for (const int level : image.pixels().subspan(pixel, 3)) {  // A fourth channel is alpha.
        sum += level;
        darkest = std::min(darkest, level);
        lightest = std::max(lightest, level);
      }
    }
    const rd::Record scores{
        {"brightness", sum / (3 * 255.0 * image.width() * image.height())},
        {"contrast", (lightest - darkest) / 255.0}};
    return {{"scores", scores}};
  }
};

}  // namespace

RD_PLUGIN(rd::component<Judge>("judge"))
