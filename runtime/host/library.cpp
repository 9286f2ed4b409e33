#include "host/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <redraft/cxx/suggest.hpp>

namespace redraft {

namespace {

constexpr const char* entry_name = "redraft_plugin_entry";

[[noreturn]] void refuse(const Manifest& manifest, const std::string& reason) {
  throw UsageError(manifest.library_where, manifest.library.string() + " " + reason);
}

rd_plugin load_plugin(const Manifest& manifest) {
  // It is never closed: that would run LibTorch's static destructors, which crash.
  void* library = dlopen(absolute(manifest.library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    refuse(manifest, fmt::format("cannot be loaded: {}", dlerror()));
  }
  auto* entry = reinterpret_cast<decltype(&redraft_plugin_entry)>(dlsym(library, entry_name));
  const rd_plugin* plugin = entry != nullptr ? entry() : nullptr;
  if (plugin == nullptr) {
    refuse(manifest, fmt::format("is not a redraft plugin: it must export {}", entry_name));
  }
  if (plugin->abi_major != RD_ABI_MAJOR) {
    refuse(
        manifest,
        fmt::format(
            "was built for ABI version {}, but this redraft has version {}; rebuild it against "
            "this redraft's plugin_api",
            plugin->abi_major,
            RD_ABI_MAJOR));
  }
  return rd::read_struct(plugin);
}

}  // namespace

rd_component load_component(const Manifest& manifest, const std::string& name) {
  const rd_plugin plugin = load_plugin(manifest);
  std::vector<std::string> offered;
  for (const rd_component* theirs : std::span(plugin.components, plugin.component_count)) {
    const rd_component component = rd::read_struct(theirs);
    if (component.name == nullptr) {
      refuse(manifest, "has a component with no name; set its struct_size and its name");
    }
    if (name == component.name) {
      return component;
    }
    offered.emplace_back(component.name);
  }
  refuse(
      manifest,
      fmt::format(
          "lacks the component '{}' that its manifest lists{}",
          name,
          rd::did_you_mean(name, offered)));
}

bool is_complete(const rd_policy& policy) {
  return policy.begin != nullptr && policy.train != nullptr && policy.step != nullptr &&
         policy.gradients != nullptr && policy.save != nullptr && policy.load != nullptr;
}

}  // namespace redraft
