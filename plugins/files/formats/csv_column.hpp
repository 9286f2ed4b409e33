#pragma once

#include <optional>
#include <redraft/cxx/value.hpp>

namespace files {

/// How a file may write the fraction of a number.
struct DecimalMarks {
  /// `if_shown` asks for a cell in which the mark cannot separate thousands, as it may in 1,234.
  enum Use { never, if_shown, always };

  Use point;
  Use comma;
};

/// Learns the type of a CSV column from all of its cells, and then gives their values. Text is the
/// fallback, so nothing that was written is lost: 007 and 1.2.3 stay as they are.
class CsvColumn {
 public:
  struct Cell {
    std::string text;
    int64_t offset;
  };

  CsvColumn(DecimalMarks marks, bool is_text);

  /// A sheet knows that a cell `is_number`, so its mark cannot be one between thousands.
  void add(const std::string& cell, int64_t offset, bool is_number);

  /// Null for an empty cell, and for one such as n/a among numbers.
  rd::Value value(const std::string& cell) const;

  /// When the column looks like numbers and yet is text: a cell that is to blame.
  std::optional<Cell> non_numeric_cell() const;

 private:
  struct Fraction {
    char mark;
    bool fits;
    bool is_shown;
  };

  rd_kind kind() const;

  bool is_text_;
  bool fits_bool_ = true;
  bool fits_integer_ = true;
  std::array<Fraction, 2> fractions_;
  int64_t cells_ = 0;
  int64_t numerals_ = 0;
  bool has_codes_ = false;
  std::optional<Cell> first_misfit_;
  std::optional<Cell> first_fraction_;
};

}  // namespace files
