#pragma once

#include <filesystem>
#include <redraft/cxx/value.hpp>

namespace files {

/// The columns that hold pictures. A cell is a path, a list of paths, null or empty.
class PictureColumns {
 public:
  PictureColumns(const rd::Value& names, std::filesystem::path root);

  const std::vector<std::string>& names() const { return names_; }

  /// Throws when a cell holds anything else.
  std::vector<std::filesystem::path> paths(const rd::Record& row) const;

  /// Replaces the types of these columns: "image", or "list<image>" when some row has a list.
  void retype(rd::Record& types) const;

  /// Replaces the row's paths with pictures, in the shapes that `types` gives.
  void load(rd::Record& row, const rd::Record& types) const;

 private:
  std::vector<std::filesystem::path> cell_paths(
      const rd::Record& row, const std::string& column) const;

  std::vector<std::string> names_;
  std::filesystem::path root_;
};

}  // namespace files
