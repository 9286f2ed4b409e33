// The base classes of a plugin's components. Each is constructed from `const rd::Setup&`, or from
// nothing, and reports failure by throwing rd::Error.
#pragma once

#include <redraft/plugin.h>

#include <filesystem>
#include <redraft/sdk/call.hpp>

namespace rd {

/// See rd_setup.
struct Setup {
  Record options;
  std::filesystem::path folder;
  uint64_t seed;
  int32_t device;
  int threads;
};

/// Pulls and emits items as it sees fit.
class Component {
 public:
  Component() = default;
  Component(const Component&) = delete;
  Component& operator=(const Component&) = delete;
  virtual ~Component() = default;

  virtual void call(Call& call) = 0;

  /// The optional ability called `id`, or null.
  virtual const void* table(std::string_view /*id*/) const { return nullptr; }
};

namespace detail {

/// Runs `body` on the instance behind an ABI function's `self`.
template <class Class, class Body>
rd_status with_self(void* self, const rd_error* error, Body body) {
  return guard(error, [&] { body(*static_cast<Class*>(static_cast<Component*>(self))); });
}

}  // namespace detail

/// Works on one item at a time.
class ItemComponent : public Component {
 public:
  virtual Record process(const Item& item) = 0;

  void call(Call& call) final {
    call.for_each([this](const Item& item) { return process(item); });
  }
};

/// Works on all of a call's items at once, never on none, and gives one record for each.
class BatchComponent : public Component {
 public:
  virtual std::vector<Record> process(const std::vector<Item>& items) = 0;

  void call(Call& call) final {
    const std::vector<Item> items = call.take();
    if (items.empty()) {  // A run that is halting hands out none.
      return;
    }
    const std::vector<Record> outputs = process(items);
    for (size_t i = 0; i < items.size(); ++i) {
      call.emit(items[i], outputs.at(i));
    }
  }
};

}  // namespace rd
