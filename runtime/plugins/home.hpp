// Where redraft keeps things.
#pragma once

#include <filesystem>

namespace redraft {

/// $REDRAFT_HOME, or else ~/.redraft, as an absolute path. It may not exist yet.
std::filesystem::path redraft_home();

/// <prefix>/lib/redraft, found from the running program: the files that redraft ships.
std::filesystem::path own_folder();

}  // namespace redraft
