// Plain-text tables for the terminal.
#pragma once

#include "base/value.hpp"

namespace redraft {

using Rows = std::vector<std::vector<std::string>>;

/// Lines with the cells of each column aligned.
std::string align_columns(Rows rows, std::string_view indent = "");

/// The same with a blank line after it; or nothing, when there is only the heading.
std::string table_unless_empty(const Rows& rows);

/// Both are "-" for null.
std::string number_cell(const Value& number);
std::string interval_cell(const Value& ends);

/// A group's label, or a pair of quotes for an empty one.
std::string label_cell(const std::string& label);

/// The mean, the interval and the count of one of a summary's metrics.
void add_figure_cells(std::vector<std::string>& row, const Value& figure);

/// What one of a stage's figures must be read with: "unfinished: 40 of 80 items; 7 unscored".
std::string caveats(const Value& stage, const Value& figure);

/// The table that a run ends with, from its summary.
std::string summary_table(const Record& summary);

/// The calls, hits, tokens and cost of the models that are remote, count tokens or were cached.
std::string usage_table(const Record& summary);

}  // namespace redraft
