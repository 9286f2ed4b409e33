// Repeats the last message, which shows what a prompted component sends.
// Inputs and options are checked against plugin.toml. Throw rd::Error to fail one item.
#include <redraft/sdk/plugin.hpp>

namespace {

class Chat : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    // A message has a `role` and a `content`: a list of texts and images.
    const rd::List& messages = item.input["messages"].list();
    if (messages.empty()) {
      throw rd::bad_input("there is no message");
    }
    return {{"content", messages.back()["content"]}, {"finish", "stop"}};  // "length" if cut off.
  }
};

}  // namespace

RD_PLUGIN(rd::component<Chat>("chat"))
