// summary.json, from a run's database alone.
#pragma once

#include "store/database.hpp"

namespace redraft {

Record summarise(const Database& database);

/// How many items failed, in all stages.
int64_t failed_items(const Record& summary);

}  // namespace redraft
