// Amounts of memory as people write them.
#pragma once

#include "config/setting.hpp"

namespace redraft {

/// From text such as "300MiB" or "1.5 GB".
size_t parse_size(const Setting& setting);

std::string format_size(size_t bytes);

}  // namespace redraft
