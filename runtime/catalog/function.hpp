// A Python function or class with no manifest: `use = "reward.py:name"`. Its signature stands for
// one, which sdk/python/redraft/_signature.py reads.
#pragma once

#include "catalog/manifest.hpp"

namespace redraft {

bool names_a_function(std::string_view use);

struct Function {
  /// As the one component of a plugin in its file's folder, which is named "reward.py:name".
  Manifest manifest;

  /// The plugin.toml that a package of it has.
  std::string text;
};

/// Has the interpreter import the file, once in a process. `table` has the `use`, and perhaps
/// `python`. Throws a UsageError. Safe on any thread.
const Function& read_function(const Setting& table);

/// Its file, and those beside it that the code imports or names; relative to its folder.
std::vector<std::filesystem::path> files_of_function(const Manifest& manifest);

}  // namespace redraft
