// Prompts that ask for ever more circles.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>
#include <redraft/sdk/source.hpp>

namespace {

class Source : public rd::Source {
 public:
  explicit Source(const rd::Setup& setup) : count_(setup.options["count"].integer()) {}

  int64_t count() const override { return count_; }

  void item(int64_t index, rd::Record& fields) override {
    const int64_t circles = index + 2;
    fields.set("prompt", "Draw " + std::to_string(circles) + " circles.");
    fields.set("circles", circles);
  }

 private:
  int64_t count_;
};

}  // namespace

RD_PLUGIN(rd::component<Source>("source"))
