#include "sweep/slots.hpp"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "memory/host_memory.hpp"
#include "sweep/fork.hpp"

namespace redraft {

namespace {

constexpr const char* visible_gpus = "CUDA_VISIBLE_DEVICES";

std::vector<std::string> comma_separated(const std::string& text) {
  std::vector<std::string> parts;
  return boost::split(parts, text, boost::is_any_of(","));
}

/// What CUDA_VISIBLE_DEVICES calls a device that is present.
std::string visible_name(Device device) {
  if (device == RD_DEVICE_CPU) {
    return "";
  }
  const char* listed = std::getenv(visible_gpus);
  const int index = device - RD_DEVICE_CUDA;
  return listed != nullptr ? comma_separated(listed).at(index) : std::to_string(index);
}

}  // namespace

Slots::Slots(const std::optional<std::string>& devices, size_t each)
    : each_(each), host_memory_(host_ledger().budget()) {
  if (!devices) {
    return;
  }
  const Setting flag{"devices", {"--devices " + *devices}};
  for (const std::string& name : comma_separated(*devices)) {
    devices_.push_back(parse_device(boost::trim_copy(name), flag));
  }
  in_fork([&] {
    std::ranges::for_each(devices_, [&](Device device) { require_present(device, flag.where); });
    return Record();
  });
}

void Slots::enter(size_t slot) const {
  if (!devices_.empty()) {
    setenv(visible_gpus, visible_name(devices_[slot % devices_.size()]).c_str(), 1);
  }
  host_ledger().set_budget(host_memory_ / count());
}

}  // namespace redraft
