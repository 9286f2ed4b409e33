#pragma once

#include <cstdio>

#include "store/database.hpp"

namespace redraft {

/// One line of JSON for each stored item, with its calls.
void export_items(const Database& database, std::FILE* out);

}  // namespace redraft
