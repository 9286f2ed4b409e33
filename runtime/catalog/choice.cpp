#include <fmt/format.h>

#include "catalog/catalog.hpp"
#include "memory/devices.hpp"

namespace redraft {

std::string Choice::use() const {
  if (plugin->is_function) {
    return plugin->name;
  }
  return rubric != nullptr ? rubric_plugin->name + "/" + rubric->name
                           : plugin->name + "/" + component->name;
}

size_t Choice::memory() const {
  return budget > 0 ? budget : total_memory(device);
}

std::vector<const Manifest*> Choice::plugins() const {
  return rubric != nullptr && rubric_plugin != plugin ? std::vector{rubric_plugin, plugin}
                                                      : std::vector{plugin};
}

std::vector<Option> Choice::options_with_defaults() const {
  std::vector<Option> described = component->options;
  if (rubric != nullptr) {
    for (const Setting& setting : rubric->defaults.entries()) {
      Option& option = *find_named(described, setting.name);
      option.default_value = setting.value();
      option.required = false;
    }
  }
  return described;
}

Record Choice::sampling(const std::vector<Setting>& overrides, bool for_rollouts) const {
  Record values;
  std::vector<std::string> keys;
  for (const Option& option : component->options) {
    if (option.sampling) {
      const bool use_rollout_default =
          for_rollouts && !option.rollout_default.is_null() && table.find(option.name) == nullptr;
      values.set(option.name, use_rollout_default ? option.rollout_default : options[option.name]);
      keys.push_back(option.name);
    }
  }
  for (const Setting& changes : overrides) {
    changes.allow_only("the sampling of " + use(), keys);
    for (const Setting& entry : changes.entries()) {
      values.set(entry.name, option_value(*find_named(component->options, entry.name), entry));
    }
  }
  return values;
}

void Choice::check_named_inputs(const std::vector<std::string>& bound) const {
  for (const Option& option : component->options) {
    if (option.names_inputs) {
      const std::string owner = fmt::format("'{}', whose keys name inputs,", option.name);
      table.table_or_empty(option.name).allow_only(owner, bound);
    }
  }
}

}  // namespace redraft
