// A run's items, for other programs.
#pragma once

#include <cstdio>

#include "store/database.hpp"

namespace redraft {

/// One line for each item of those stages.
void export_json_lines(
    const Database& database, const std::vector<std::string>& stages, std::FILE* out);

/// The same as RFC 4180 has it, with a column for each field: "calls.draw.output.image".
void export_csv(const Database& database, const std::vector<std::string>& stages, std::FILE* out);

/// JSON Lines, whose keys are those columns.
void export_flat(const Database& database, const std::vector<std::string>& stages, std::FILE* out);

}  // namespace redraft
