// Exports components as a plugin:
//
//   RD_PLUGIN(rd::component<Brightness>("brightness"), rd::component<Contrast>("contrast"))
#pragma once

#include <array>
#include <redraft/sdk/component.hpp>
#include <type_traits>

namespace rd {

namespace detail {

template <class Class>
rd_status create(const rd_setup* setup, void** self, const rd_error* error) {
  host_table = setup->host;
  return guard(error, [&] {
    Component* made = nullptr;
    if constexpr (std::is_constructible_v<Class, const Setup&>) {
      made = new Class(
          Setup{
              keep(setup->options),
              view(setup->folder),
              setup->seed,
              setup->device,
              static_cast<int>(setup->threads)});
    } else {
      made = new Class();
    }
    *self = made;
  });
}

inline void destroy(void* self) {
  delete static_cast<Component*>(self);
}

inline rd_status call(void* self, const rd_call* call, const rd_error* error) {
  return with_self<Component>(self, error, [&](Component& component) {
    Call wrapped(call);
    component.call(wrapped);
  });
}

inline const void* get_table(void* self, const char* id) {
  return static_cast<const Component*>(self)->table(id);
}

template <class... Components>
const rd_plugin* plugin(const Components&... given) {
  static const std::array<rd_component, sizeof...(given)> components{given...};
  static const auto pointers =
      std::apply([](const auto&... component) { return std::array{&component...}; }, components);
  static const rd_plugin table{
      sizeof(rd_plugin), RD_ABI_MAJOR, RD_ABI_MINOR, pointers.data(), pointers.size()};
  return &table;
}

}  // namespace detail

/// `name` is the component's key in the manifest.
template <std::derived_from<Component> Class>
rd_component component(const char* name) {
  return {
      sizeof(rd_component),
      name,
      detail::create<Class>,
      detail::destroy,
      detail::call,
      detail::get_table};
}

}  // namespace rd

#define RD_PLUGIN(...)                          \
  const rd_plugin* redraft_plugin_entry(void) { \
    return rd::detail::plugin(__VA_ARGS__);     \
  }
