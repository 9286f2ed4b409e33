// Finds photographs, and what each one shows.
#pragma once

#include <filesystem>
#include <redraft/cxx/value.hpp>

namespace photos {

struct Photograph {
  std::string file;  ///< Relative to the collection's folder.
  std::string name;  ///< Such as "an apple".
  std::string kind;  ///< Such as "food". It may be empty.
};

struct Collection {
  std::filesystem::path folder;
  std::vector<Photograph> photographs;
  std::vector<std::string> unnamed;  ///< The pictures that were left out for want of a name.
};

/// `path` is a folder, whose pictures are named as the option `names` says, or a JSON list.
Collection read_collection(const std::filesystem::path& path, const std::string& names);

/// Split at ASCII's blanks and punctuation, in lower case.
std::vector<std::string> words_of(std::string_view text);

}  // namespace photos
