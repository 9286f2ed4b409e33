// Rewards reasoning that keeps to a number of lines.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>

namespace {

class Reward : public rd::ItemComponent {
 public:
  explicit Reward(const rd::Setup& setup) : limit_(setup.options["limit"].number()) {}

  rd::Record process(const rd::Item& item) override {
    const auto lines = 1 + std::ranges::count(item.input["trace"].text(), '\n');
    return {{"score", std::min(1.0, limit_ / static_cast<double>(lines))}};
  }

 private:
  double limit_;
};

}  // namespace

RD_PLUGIN(rd::component<Reward>("reward"))
