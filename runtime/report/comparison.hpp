// Runs side by side. docs/formats.md describes the figures.
#pragma once

#include <filesystem>

#include "base/value.hpp"

namespace redraft {

/// Each operand is a run's folder, or FOLDER:STAGE. The first is the baseline. Throws a UsageError.
Record compare_runs(const std::vector<std::string>& operands);

/// The table for the terminal.
std::string comparison_table(const Record& comparison);

/// `comparison` is what `compare_runs` made of `operands`. The page adds the runs' curves and the
/// items that flipped, whose pictures it shows from the runs' folders.
void write_comparison(
    const std::filesystem::path& file,
    const std::vector<std::string>& operands,
    const Record& comparison);

}  // namespace redraft
