// The devices that models compute on, by their numbers in host.h.
#pragma once

#include <redraft/host.h>

#include "config/setting.hpp"
#include "memory/ledger.hpp"

namespace redraft {

using Device = int32_t;

/// "cpu" or "cuda:0".
std::string device_name(Device device);

/// Its inverse, whether or not this machine has the device. Blames `setting` for any other name.
Device parse_device(std::string_view name, const Setting& setting);

/// The CPU, then this machine's GPUs. Quick where there is no driver.
std::vector<Device> present_devices();

/// Why there is no GPU among them, for messages. Empty when there is one.
std::string why_no_gpu();

/// The first GPU, or else the CPU.
Device default_device();

/// Throws a UsageError, which ends with `hint`, when this machine lacks the device.
void require_present(Device device, const Location& where, std::string_view hint = "");

/// Of a device that is present. Its budget starts as the memory that is free.
Ledger& ledger_of(Device device);

/// Whether it is free or not.
size_t total_memory(Device device);

/// A block of RD_DEVICE_PINNED, charged to the CPU's ledger. Null when that would then be more than
/// three quarters full. Without a GPU it is plain memory.
void* allocate_pinned(size_t size);
void deallocate_pinned(void* block);

}  // namespace redraft
