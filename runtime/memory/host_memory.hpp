// Main memory.
#pragma once

#include "memory/ledger.hpp"
#include "values/value.hpp"

namespace redraft {

/// One for the process, as LibTorch's allocator is. Its budget starts as the machine's memory.
Ledger& host_ledger();

/// An image charged to the ledger's values, with its pixels yet to be written.
Image create_image(int width, int height, int channels);

}  // namespace redraft
