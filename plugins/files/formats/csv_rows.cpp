#include "formats/csv_rows.hpp"

#include <fmt/format.h>

#include <redraft/sdk/host.hpp>
#include <set>

#include "formats/csv_column.hpp"
#include "formats/csv_lines.hpp"
#include "text.hpp"

namespace files {
namespace {

/// The names that a config may look for.
struct Vocabulary {
  std::vector<std::string> texts;
  std::vector<std::string> expected;

  /// Graphs name these, and we cannot see how they spell them. So such a column has both spellings.
  std::vector<std::string> aliases{"answer", "rating", "split"};

  explicit Vocabulary(const rd::Record& options) {
    for (const rd::Value& names : {options["text"], options["id"], options["join"]["on"]}) {
      std::ranges::copy(texts_of(names), std::back_inserter(texts));
    }
    for (const char* option : {"images", "paths"}) {
      std::ranges::copy(columns_of(options[option]), std::back_inserter(texts));
    }
    for (const rd::Value& names : {options["drop"], options["holdout"]["by"]}) {
      std::ranges::copy(columns_of(names), std::back_inserter(expected));
    }
    for (const auto& [name, values] : record_of(options["where"])) {
      expected.push_back(name);
    }
    if (!options["conversation"].is_null()) {
      expected.push_back(options["conversation"].text());
    }
    // The roles' ports and the table take the fields of these names without being told to.
    texts.insert(
        texts.end(),
        {"id", "prompt", "instruction", "output", "trace", "explanation", "edit", "file_name"});
    for (const auto& [name, source] : record_of(options["rename"])) {
      expected.push_back(source.text());
      if (contains(texts, name)) {
        texts.push_back(source.text());
      }
    }
    std::ranges::copy(texts, std::back_inserter(expected));
    expected.insert(expected.end(), {"images", "references", "image", "messages"});
  }

  /// The expected name that `cell` spells in any case, or null.
  const std::string* spelling(std::string_view cell) const {
    const auto found = std::ranges::find(expected, rd::lower_case(trimmed(cell)), rd::lower_case);
    return found == expected.end() ? nullptr : &*found;
  }

  bool is_alias(std::string_view cell) const {
    return contains(aliases, rd::lower_case(trimmed(cell)));
  }
};

DecimalMarks decimal_marks(char separator, const std::string& given) {
  using enum DecimalMarks::Use;
  if (!given.empty()) {
    return given == "." ? DecimalMarks{always, never} : DecimalMarks{never, always};
  }
  return {separator == ';' ? if_shown : always, separator == ',' ? never : if_shown};
}

/// Whether the cell's text is more than its value shows.
bool has_own_spelling(const rd::Value& value, const std::string& cell) {
  switch (value.kind()) {
    case RD_TEXT:
      return false;
    case RD_INTEGER:
      return cell == "-0";
    case RD_BOOL:
      return cell != "true" && cell != "false";
    default:
      return !cell.empty();
  }
}

class CsvRows final : public Rows {
 public:
  CsvRows(
      const Source& source,
      char usual_separator,
      const ArrowModule& arrow,
      const Layout& layout,
      const rd::Record& options,
      Limits limits)
      : lines_(source, arrow, limits), is_sheet_(source.is_sheet) {
    const Vocabulary vocabulary(options);
    const rd::Value& quoted = options["quoted"];
    const int64_t start = lines_.file.offset();
    lines_.dialect.quoted = is_sheet_ || quoted != false;
    const std::string usual{usual_separator, ',', ';', '\t'};
    choose_header(
        start,
        is_sheet_                  ? ","
        : layout.separator.empty() ? usual
                                   : layout.separator,
        vocabulary);
    if (!layout.column_names.empty()) {
      header_ = {layout.column_names, start, layout.has_header ? header_.end : start};
    }
    name_columns(vocabulary);
    const auto marks =
        decimal_marks(is_sheet_ ? ';' : lines_.dialect.separator, text_of(options["decimal_mark"]));
    for (const std::string& name : names_) {
      columns_.emplace_back(marks, contains(vocabulary.texts, name));
    }
    guesses_quoting_ = lines_.dialect.separator == '\t' && quoted.is_null();
    if (guesses_quoting_) {
      lines_.settle_quoting(header_, [this](const CsvLine& line) { check_shape(line); });
    }
  }

  void scan(const Visit& visit) override {
    const auto each_line = [this](const auto& use) {
      for (auto line = lines_.next(header_.end); line; line = lines_.next(line->end)) {
        if (!repeats_header(*line)) {
          use(*line);
        }
      }
    };
    CsvLine last;
    bool has_first_column = !is_sheet_ || !header_.cells.front().empty();
    each_line([&](CsvLine& line) {
      check_shape(line);
      if (line.may_be_several && std::exchange(guesses_quoting_, false) &&
          lines_.fits_unquoted(header_.end, [this](const CsvLine& one) { check_shape(one); })) {
        throw lines_.file.error_at(
            line.offset,
            "these double quotes may enclose one cell, or be text in several rows; set 'quoted' "
            "to true for the first, or to false");
      }
      for (size_t i = 0; i < std::min(columns_.size(), line.cells.size()); ++i) {
        columns_[i].add(line.cells[i], line.offset, is_sheet_ && !line.are_quoted[i]);
      }
      has_first_column |= !line.cells.front().empty();
      last = std::move(line);
    });
    if (last.cells.empty()) {
      throw lines_.file.error_at(header_.offset, "the file has no rows below this header");
    }
    if (!has_first_column) {
      names_.front().clear();  // It is a margin, and no index.
    }
    warn_of_doubts(last);
    each_line([&](CsvLine& line) { visit(row_of(line), line.offset); });
  }

  rd::Record read(int64_t offset) override {
    CsvLine line = lines_.next(offset).value_or(CsvLine{{}, offset});
    check_shape(line);
    return row_of(line);
  }

  void close() override { lines_.file.close(); }
  std::string locate(int64_t offset) const override { return lines_.file.locate(offset); }

 private:
  struct Header {
    CsvLine line;
    bool is_expected = false;

    auto rank() const { return std::pair(is_expected, line.filled()); }
  };

  void choose_header(int64_t start, const std::string& separators, const Vocabulary& vocabulary) {
    Header best;
    char best_separator = separators.front();
    for (const char separator : separators) {
      lines_.dialect.separator = separator;
      if (Header header = find_header(start, vocabulary); header.rank() > best.rank()) {
        best = std::move(header);
        best_separator = separator;
      }
    }
    lines_.dialect.separator = best_separator;
    header_ = best.line;
    if (header_.cells.empty()) {
      lines_.next(start);  // It throws if a fault is the reason.
      throw lines_.file.error_at(
          0, "the file has no rows; it needs a header and a line for each item");
    }
  }

  /// The first line, unless a wider one soon after it is the first to name an expected column. In
  /// a sheet, where no comma can split a cell, lone cells above a wider line are always a title.
  Header find_header(int64_t offset, const Vocabulary& vocabulary) {
    constexpr int most_title_lines = 20;
    const auto is_expected = [&](const std::string& cell) {
      return vocabulary.spelling(cell) != nullptr || vocabulary.is_alias(cell);
    };
    Header first;
    int64_t widest = 0;
    try {
      for (int i = 0; i <= most_title_lines; ++i) {
        const std::optional<CsvLine> line = lines_.next(offset);
        if (!line) {
          break;
        }
        const bool is_wider = line->width() > widest;
        if (std::ranges::any_of(line->cells, is_expected)) {
          return is_wider ? Header{*line, true} : first;
        }
        if (i == 0 || (is_sheet_ && is_wider && first.line.filled() == 1 && line->filled() > 1)) {
          first.line = *line;
        }
        widest = std::max(widest, line->width());
        offset = line->end;
      }
    } catch (const rd::Error&) {
      return first;  // The separator is another, or else the scan meets this fault again.
    }
    return first;
  }

  void name_columns(const Vocabulary& vocabulary) {
    std::set<std::string> seen;
    for (const std::string& cell : header_.cells) {
      const std::string* expected = vocabulary.spelling(cell);
      const bool respell = expected != nullptr && !contains(header_.cells, *expected) &&
                           !contains(vocabulary.expected, cell);
      const std::string& name = names_.emplace_back(respell ? *expected : trimmed(cell));
      if (!name.empty() && !seen.insert(name).second) {
        throw lines_.file.error_at(
            header_.offset, "the header has the column '" + name + "' twice; rename one");
      }
    }
    for (const std::string& name : names_) {
      if (vocabulary.is_alias(name) && vocabulary.spelling(name) == nullptr &&
          seen.insert(rd::lower_case(name)).second) {
        aliased_.push_back(name);
      }
    }
    if (names_.front().empty() && !seen.contains("index")) {
      names_.front() = "index";  // pandas leaves its index unnamed.
    }
  }

  /// As where files were joined end to end. With one column, it may well be a row.
  bool repeats_header(const CsvLine& line) const {
    return header_.cells.size() > 1 && line.cells == header_.cells;
  }

  void check_shape(const CsvLine& line) const {
    for (size_t i = 0; i < std::max(names_.size(), line.cells.size()); ++i) {
      const bool is_named = i < names_.size() && !names_[i].empty();
      if (is_named && i >= line.cells.size() && !is_sheet_) {
        throw lines_.file.error_at(
            line.offset,
            fmt::format(
                "the row ends before the column '{}'; if a cell has a line break, put it in double "
                "quotes, and remove any line that is not a row",
                names_[i]));
      }
      if (!is_named && i < line.cells.size() && !line.cells[i].empty()) {
        throw lines_.file.error_at(
            line.offset,
            fmt::format(
                "cell {} has no name in the header at {}; {}, or remove any title above the real "
                "header",
                i + 1,
                locate(header_.offset),
                is_sheet_ ? "name its column"
                          : fmt::format(
                                "put a cell that holds {:?} in double quotes",
                                lines_.dialect.separator)));
      }
    }
  }

  void warn_of_doubts(const CsvLine& last) const {
    if (contains(
            {"total", "sum", "average", "mean", "合计", "总计"},
            rd::lower_case(last.cells.front()))) {
      rd::warn(
          locate(last.offset) + ": this row becomes an item; remove it if it sums up the others");
    }
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (const auto cell = columns_[i].non_numeric_cell()) {
        rd::warn(
            fmt::format(
                "{}: the column '{}' is read as text, because '{:.40}' is not plainly a number; "
                "write it with no mark between thousands, set 'decimal_mark', or list the column "
                "in 'text'",
                locate(cell->offset),
                names_[i],
                cell->text));
      }
    }
  }

  rd::Record row_of(CsvLine& line) const {
    line.cells.resize(names_.size());
    std::vector<rd::Record::Field> fields;
    std::vector<rd::Record::Field> written;
    rd::List aliases;
    for (size_t i = 0; i < names_.size(); ++i) {
      const auto add = [&](const std::string& name) {
        const std::string& cell = line.cells[i];
        if (has_own_spelling(fields.emplace_back(name, columns_[i].value(cell)).second, cell)) {
          written.emplace_back(name, cell);
        }
      };
      if (!names_[i].empty()) {
        add(names_[i]);
      }
      if (contains(aliased_, names_[i])) {
        add(aliases.emplace_back(rd::lower_case(names_[i])).text());
      }
    }
    rd::Record row(std::move(fields));
    if (!written.empty()) {
      row.set("@written", rd::Record(std::move(written)));
    }
    if (!aliases.empty()) {
      row.set("@aliases", std::move(aliases));
    }
    return row;
  }

  CsvLines lines_;
  bool is_sheet_;
  CsvLine header_;
  bool guesses_quoting_ = false;
  std::vector<std::string> names_;    // Empty for a column that must stay empty.
  std::vector<std::string> aliased_;  // Those that are also given in lower case.
  std::vector<CsvColumn> columns_;
};

}  // namespace

std::unique_ptr<Rows> csv_rows(
    const Source& source,
    char usual_separator,
    const ArrowModule& arrow,
    const Layout& layout,
    const rd::Record& options,
    Limits limits) {
  return std::make_unique<CsvRows>(source, usual_separator, arrow, layout, options, limits);
}

}  // namespace files
