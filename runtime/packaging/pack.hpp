// Turns a plugin's folder into one file.
#pragma once

#include "catalog/catalog.hpp"
#include "catalog/index.hpp"

namespace redraft::package {

struct PackOptions {
  std::filesystem::path folder;  ///< Or a function, as "reward.py:name".
  std::filesystem::path out;     ///< Empty for a name made of the plugin's, in the working folder.
  std::optional<std::filesystem::path> key;
};

struct Packed {
  std::filesystem::path file;
  Index index;
  std::string signer;
  std::vector<std::string> left_out;
};

/// The file appears whole or not at all, and replaces only a package of the same plugin. `catalog`
/// has the bases of the plugin's rubrics.
Packed pack(const PackOptions& options, const Catalog& catalog);

}  // namespace redraft::package
