// Passes a picture unless it is blank.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>

namespace {

/// It is when every pixel equals the one before it.
bool is_blank(const rd::Image& image) {
  const auto pixels = image.pixels();
  return std::equal(pixels.begin() + image.channels(), pixels.end(), pixels.begin());
}

class Verifier : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    const bool blank = is_blank(item.input["output"].image());
    return {
        {"verdict", !blank},
        {"confidence", blank ? 0.0 : 1.0},  // That the picture is right.
        {"edit", blank ? "Draw what was asked for." : ""}};
  }
};

}  // namespace

RD_PLUGIN(rd::component<Verifier>("verifier"))
