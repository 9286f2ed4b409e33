// The name of an item's file within a folder: "images/{{ category }}/{{ id | pad(4) }}.png".
#pragma once

#include <map>
#include <mutex>

#include "stages/dataset.hpp"

namespace redraft {

/// Lists a folder once, since the files of all the items may be in it. Safe on any thread.
class FolderListings {
 public:
  /// The names in `folder` that have both ends, which do not overlap.
  std::vector<std::string> matching(
      const std::filesystem::path& folder, const std::string& prefix, const std::string& suffix);

 private:
  /// Both sorted. The second has each name spelled backwards, to look up a suffix.
  struct Listing {
    std::vector<std::string> names;
    std::vector<std::string> backwards;
  };

  const Listing& listing_of(const std::filesystem::path& folder);

  std::mutex mutex_;
  std::map<std::string, Listing> listings_;
};

class FilePattern {
 public:
  /// Throws a UsageError.
  explicit FilePattern(const Setting& setting);

  /// Whether it has a `*`, and so names a list of files.
  bool is_list() const { return star_.has_value(); }

  /// Whether it names the same file for every item.
  bool is_constant() const { return parts_.size() == 1; }

  /// Throws a UsageError for a field that the items lack.
  void check(const GraphTypes& types) const;

  /// Throws RD_BAD_INPUT when a field is no name, or would lead out of the folder.
  std::string name_for(const Item& item) const;

  /// The files that exist under that name, with 2 before 10. A field's own `*` is no wildcard.
  std::vector<std::filesystem::path> find(
      const std::filesystem::path& folder, const Item& item, FolderListings& listings) const;

 private:
  /// Literal text, and then perhaps a field.
  struct Part {
    std::string literal;
    std::string field;
    size_t width = 0;
  };

  void add_literal(const Setting& setting, std::string text);
  static std::string render(std::span<const Part> parts, const Item& item);

  Location where_;
  std::vector<Part> parts_;
  std::optional<size_t> star_;  ///< How many parts come before it.
};

}  // namespace redraft
