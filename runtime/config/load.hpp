// An experiment's settings: its file, the files that it includes, and the command line's changes.
#pragma once

#include "config/setting.hpp"

namespace redraft {

/// Each of `assignments` is the "key=value" of a --set.
Setting load_config(const std::filesystem::path& file, const std::vector<std::string>& assignments);

}  // namespace redraft
