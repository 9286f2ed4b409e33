// Measures a picture.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>

namespace {

class Tool : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    const rd::Image& image = item.input["image"].image();
    return {{"width", image.width()}, {"height", image.height()}};
  }
};

}  // namespace

RD_PLUGIN(rd::component<Tool>("tool"))
