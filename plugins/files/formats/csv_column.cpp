#include "formats/csv_column.hpp"

#include "text.hpp"

namespace files {
namespace {

constexpr std::string_view digits = "0123456789";

bool is_bool(const std::string& cell) {
  return cell.size() <= 5 && (rd::lower_case(cell) == "true" || rd::lower_case(cell) == "false");
}

std::string_view without_sign(std::string_view cell) {
  return cell.substr(cell.starts_with('-') ? 1 : 0);
}

/// Digits that no number could give back: those after a zero, and too many for an integer.
bool is_code(std::string_view cell) {
  const std::string_view body = without_sign(cell);
  return body.size() > 1 && digits.find(body[1]) != digits.npos &&
         (body[0] == '0' ||
          (body.find_first_not_of(digits) == body.npos && !parse_whole<int64_t>(cell)));
}

/// Written like a number in some part of the world.
bool is_numeral(std::string_view cell) {
  return cell.find_first_of(digits) != cell.npos &&
         without_sign(cell).find_first_not_of("0123456789.,' \u00A0\u202F") == cell.npos;
}

std::optional<double> parse_real(std::string cell, char mark) {
  if (cell.find_first_not_of(std::string("0123456789eE+-") + mark) != std::string::npos) {
    return std::nullopt;
  }
  std::ranges::replace(cell, mark, '.');
  return parse_whole<double>(cell);
}

bool shows_fraction(std::string_view cell, char mark) {
  const std::string_view body = without_sign(cell);
  const size_t place = body.find(mark);
  const bool may_be_thousands = place >= 1 && place <= 3 && body.size() == place + 4;
  return place == body.npos ? body.find_first_of("eE") != body.npos
                            : !may_be_thousands || body.starts_with('0');
}

}  // namespace

CsvColumn::CsvColumn(DecimalMarks marks, bool is_text)
    : is_text_(is_text),
      fractions_{
          {{'.', marks.point != DecimalMarks::never, marks.point == DecimalMarks::always},
           {',', marks.comma != DecimalMarks::never, marks.comma == DecimalMarks::always}}} {}

void CsvColumn::add(const std::string& cell, int64_t offset, bool is_number) {
  if (is_text_ || means_missing(cell)) {
    return;
  }
  ++cells_;
  numerals_ += is_numeral(cell) ? 1 : 0;
  has_codes_ |= is_code(cell);
  fits_bool_ = fits_bool_ && is_bool(cell);
  fits_integer_ = fits_integer_ && parse_whole<int64_t>(cell);
  for (Fraction& fraction : fractions_) {
    fraction.fits = fraction.fits && parse_real(cell, fraction.mark);
    fraction.is_shown |= fraction.fits && (shows_fraction(cell, fraction.mark) ||
                                           (is_number && cell.find(fraction.mark) != cell.npos));
  }
  if (!fits_integer_ && !first_fraction_) {
    first_fraction_ = {cell, offset};
  }
  if (std::ranges::none_of(fractions_, &Fraction::fits) && !first_misfit_) {
    first_misfit_ = {cell, offset};
  }
}

rd_kind CsvColumn::kind() const {
  if (cells_ == 0 || has_codes_) {
    return RD_TEXT;
  }
  if (fits_bool_ || fits_integer_) {
    return fits_bool_ ? RD_BOOL : RD_INTEGER;
  }
  const auto is_sure = [](const Fraction& fraction) { return fraction.fits && fraction.is_shown; };
  return std::ranges::any_of(fractions_, is_sure) ? RD_REAL : RD_TEXT;
}

rd::Value CsvColumn::value(const std::string& cell) const {
  const rd_kind type = kind();
  if (cell.empty() || (type != RD_TEXT && means_missing(cell))) {
    return {};
  }
  if (type == RD_BOOL) {
    return rd::lower_case(cell) == "true";
  }
  if (type == RD_TEXT) {
    return cell;
  }
  const auto integer = parse_whole<int64_t>(cell);
  const auto real = parse_real(cell, fractions_[0].fits ? '.' : ',');
  if (type == RD_INTEGER ? !integer : !real) {
    throw rd::bad_input("the file has changed since it was opened");
  }
  return type == RD_INTEGER ? rd::Value(*integer) : rd::Value(*real);
}

std::optional<CsvColumn::Cell> CsvColumn::non_numeric_cell() const {
  if (kind() != RD_TEXT || has_codes_ || 2 * numerals_ <= cells_) {
    return std::nullopt;
  }
  return first_misfit_ ? first_misfit_ : first_fraction_;
}

}  // namespace files
