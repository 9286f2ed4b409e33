// Asks for detail when a request is short.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>

namespace {

class Thinker : public rd::ItemComponent {
 public:
  explicit Thinker(const rd::Setup& setup) : shortest_(setup.options["shortest"].integer()) {}

  rd::Record process(const rd::Item& item) override {
    const std::string& prompt = item.input["prompt"].text();
    if (std::ssize(prompt) < shortest_) {
      return {{"trace", "The request is short."}, {"instruction", prompt + " Add fine detail."}};
    }
    return {{"trace", "The request is complete."}, {"instruction", prompt}};
  }

 private:
  int64_t shortest_;
};

}  // namespace

RD_PLUGIN(rd::component<Thinker>("thinker"))
