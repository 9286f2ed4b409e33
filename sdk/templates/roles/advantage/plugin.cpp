// Takes each rollout's reward less the mean of its group.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>

namespace {

class Advantage : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    const rd::List& rewards = item.input["reward"].list();
    double sum = 0;
    int scored = 0;
    for (const rd::Value& reward : rewards) {
      if (!reward.is_null()) {
        sum += reward.number();
        ++scored;
      }
    }
    rd::List advantages;
    for (const rd::Value& reward : rewards) {
      advantages.emplace_back(reward.is_null() ? 0.0 : reward.number() - sum / scored);
    }
    return {{"advantages", advantages}};
  }
};

}  // namespace

RD_PLUGIN(rd::component<Advantage>("advantage"))
