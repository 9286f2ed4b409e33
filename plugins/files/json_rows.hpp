#pragma once

#include <functional>
#include <redraft/cxx/value.hpp>

#include "input_file.hpp"

namespace files {

struct Limits {
  int64_t row_bytes;
  int64_t depth;
};

/// The objects in a JSON Lines file, or in a JSON file's array. None stays in memory: a row is
/// known by its offset in the file.
class JsonRows {
 public:
  JsonRows(const std::filesystem::path& path, Limits limits);

  /// Checks the whole file, and shows each row to `visit`. Call it once, first.
  void scan(const std::function<void(const rd::Record& row, int64_t offset)>& visit);

  rd::Record read(int64_t offset);

  const InputFile& file() const { return file_; }

 private:
  /// Each moves to the start of a row, or returns false at the end of the table.
  bool find_first_row();
  bool find_next_row();
  bool close_array();

  rd::Record parse_row();

  /// Says `message`, unless the next byte shows a likelier cause.
  rd::Error error_here(const std::string& message);

  bool one_per_line_;
  InputFile file_;
  Limits limits_;
};

}  // namespace files
