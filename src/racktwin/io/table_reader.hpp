#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/io/line_reader.hpp"

namespace racktwin {

// Streams a table as people save them: commas, semicolons, tabs or bars; quotes; a title above the header;
// blank rows; decimal commas. Columns are found by name, whatever their letter case, spaces, '-' or '_'.
class TableReader {
 public:
  using Column = std::size_t;

  // The header is the first line that holds two of `known_columns`, or the only one.
  TableReader(const std::string& path, const std::vector<std::string>& known_columns);
  TableReader(LineReader lines, const std::vector<std::string>& known_columns);

  const std::vector<std::string>& header() const { return header_; }
  std::optional<Column> find(std::string_view name) const;
  // Throws if the table has no such column.
  Column column(std::string_view name) const;

  // Moves to the next row that is not blank. False at the end, where it throws if a column that was read as
  // numbers never showed its decimal mark and that matters.
  bool next();
  // As many as the header has, trimmed.
  std::span<const std::string> cells() const { return std::span(cells_).first(header_.size()); }

  const std::string& text(Column column) const { return cells_[column]; }
  // Empty, or a spreadsheet's word for nothing, such as NA.
  bool is_blank(Column column) const;
  double number(Column column) const;
  std::int64_t count(Column column, std::int64_t least, std::int64_t most) const;
  // Nothing for a cell that is no number. Throws only where its marks can be read in two ways. In a count, a
  // lone mark before three digits groups them.
  std::optional<double> try_number(Column column, bool is_count = false) const;
  // True where the row has more cells than the header has names.
  bool is_overfull() const { return overfull_; }

  // By name, for tables where speed does not matter. `has` is false for a missing column or a blank cell.
  bool has(std::string_view name) const;
  const std::string& text(std::string_view name) const { return text(column(name)); }
  double number(std::string_view name) const { return number(column(name)); }
  int count(std::string_view name, int least, int most) const {
    return static_cast<int>(count(column(name), least, most));
  }

  std::int64_t line_number() const { return lines_.line_number(); }
  // "file:line", and "file:line: column"
  std::string where() const;
  std::string where(Column column) const;

 private:
  void find_header(const std::vector<std::string>& known_columns);
  std::size_t split_row(std::string_view line, bool may_continue);
  std::string plain_number(Column column, bool is_count) const;
  bool lone_mark_groups(Column column, char mark) const;
  void learn_decimal_mark(Column column, char mark) const;
  std::optional<double> unmarked_number(Column column, bool is_count) const;

  // What a column's cells have shown its decimal mark to be, and what was assumed before that.
  struct DecimalMark {
    char shown = 0;
    char assumed = 0;
    std::string doubt;  // the first cell that needs another to settle it, with its place
  };

  LineReader lines_;
  char separator_ = ',';
  std::vector<std::string> header_;
  std::vector<std::string> folded_header_;
  std::vector<std::string> cells_;
  mutable std::vector<DecimalMark> decimal_marks_;
  bool overfull_ = false;
};

// One CSV line, with its line end. Text that a spreadsheet would run as a formula is opened with a quote
// mark.
std::string csv_line(std::span<const std::string> cells);

}  // namespace racktwin
