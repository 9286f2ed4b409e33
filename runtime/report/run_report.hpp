// report.html, from a run's database alone.
#pragma once

#include <iosfwd>

#include "store/database.hpp"

namespace redraft {

/// {STAGE: {NAME: [[step, mean, lowest, highest], ...]}}, with steps counted from 1.
Record curves_of(const Database& database);

/// The block "passages-ID", from which a page writes out the stage's transcripts.
void add_passages(
    std::ostream& page,
    const Database& database,
    const std::string& stage,
    const std::string& id,
    size_t most_bytes);

/// Holds only a page of items in memory at a time. A `live` report reloads itself in the browser.
void write_report(
    const std::filesystem::path& run, const Database& database, const Record& summary, bool live);

}  // namespace redraft
