#include "graph/call_keys.hpp"

#include "memory/host_image.hpp"
#include "plugins/defaults.hpp"
#include "plugins/essentials.hpp"
#include "plugins/weights.hpp"
#include "values/digest.hpp"
#include "values/packed.hpp"

namespace redraft {

namespace {

/// Sorted and without nulls, so that a release that adds or moves a port or an option keeps the
/// key.
Record canonical(const Record& record) {
  std::vector<Record::Field> fields(record.begin(), record.end());
  std::erase_if(fields, [](const Record::Field& field) { return field.second.is_null(); });
  std::ranges::sort(fields, {}, &Record::Field::first);
  return Record(std::move(fields));
}

/// An option that has lost its default must not pass for one that is at it.
Record keyed(const std::vector<Option>& options, const Record& values) {
  Record kept = essentials(options, values);
  for (const Option& option : options) {
    if (!option.operational && !option.default_value.is_null() && values[option.name].is_null()) {
      kept.set(option.name, Record{{"unset", true}});
    }
  }
  return canonical(kept);
}

Value name_leaf(const Value& leaf) {
  if (leaf.kind() == RD_BYTES) {
    return Record{{"bytes", digest(leaf.bytes())}};
  }
  return leaf.kind() == RD_IMAGE ? Record{{"image", digest_of(leaf.image())}} : leaf;
}

std::string key_of(const Record& call) {
  const Packed packed = pack(map_leaves(call, name_leaf));
  return packed.attachments.empty() ? digest(packed.json) : "";
}

}  // namespace

CallKeys::CallKeys(Instance& instance, CallCache& cache) : instance_(instance) {
  const Choice& choice = instance.choice();
  if (choice.component->trainable && weights_digest(instance, 0).is_null()) {
    choice.table.fail(
        choice.use() + " can be trained but gives no digest of its weights; set cache = false");
  }
  // A key leaves out what is at its default, so it must mean the same one after an upgrade.
  const std::vector<Option>& today = choice.component->options;
  const Record defaults = cache.first_defaults(choice.use(), defaults_of(today));
  std::vector<Option> fixed;
  for (const Option& option : with_defaults(today, defaults)) {
    (option.sampling ? sampling_options_ : fixed).push_back(option);
  }
  model_ = {{"use", choice.use()}, {"options", keyed(fixed, choice.options)}};
  // A service's replies outlive an upgrade of the plugin that fetched them.
  if (!choice.component->remote) {
    model_.set("plugin", plugin_digest(*choice.plugin));
  }
}

std::vector<std::string> CallKeys::of(
    std::span<const Request> requests, const CallMode& mode) const {
  Record call = model_;
  call.set("weights", weights_digest(instance_, mode.flags));
  call.set("sampling", keyed(sampling_options_, mode.sampling));
  std::vector<std::string> keys;
  for (const Request& request : requests) {
    call.set("input", canonical(request.input));
    call.set("seed", std::to_string(request.seed));
    keys.push_back(key_of(canonical(call)));
  }
  return keys;
}

}  // namespace redraft
