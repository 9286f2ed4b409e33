#pragma once

#include <redraft/sdk/component.hpp>

namespace rd {

/// A prompt and its parser: see prompted.h for the shapes of requests and replies.
class Prompted : public Component {
 public:
  /// The requests for the chat model.
  virtual List ask(const Record& input) const = 0;

  /// The output ports. Throws RD_UNREADABLE rather than guess.
  virtual Record read(const Record& input, const List& replies) const = 0;

  /// The replies that `read` would turn into `target`.
  virtual List write(const Record& /*input*/, const Record& /*target*/) const {
    throw Error(RD_FATAL, "this component cannot write a demonstration, so SFT cannot train it");
  }

  void call(Call& /*call*/) final {
    throw Error(RD_FATAL, "this component is prompted; its manifest must say `prompted = true`");
  }

  const void* table(std::string_view id) const final {
    static constexpr rd_prompted functions{
        sizeof(rd_prompted),
        for_each<&Prompted::ask_item>,
        for_each<&Prompted::read_item>,
        for_each<&Prompted::write_item>};
    return id == RD_PROMPTED_ID ? &functions : nullptr;
  }

 private:
  Record ask_item(const Record& input) const { return {{"requests", ask(input)}}; }

  Record read_item(const Record& item) const {
    return read(item["input"].record(), item["replies"].list());
  }

  Record write_item(const Record& item) const {
    return {{"replies", write(item["input"].record(), item["target"].record())}};
  }

  template <Record (Prompted::*Function)(const Record&) const>
  static rd_status for_each(void* self, const rd_call* call, const rd_error* error) {
    return detail::with_self<Prompted>(self, error, [&](const Prompted& prompted) {
      Call(call).for_each([&](const Item& item) { return (prompted.*Function)(item.input); });
    });
  }
};

}  // namespace rd
