#include "racktwin/io/table_reader.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin {
namespace {

constexpr int kMostTitleLines = 100;
constexpr int kMostLinesInCell = 1000;
constexpr std::size_t kMostColumns = 10'000;
constexpr std::size_t kLongestCell = std::size_t{64} << 20;
constexpr std::size_t kLongestNumber = 100;

template <typename Number>
std::optional<Number> read_exactly(std::string_view text) {
  Number number{};
  const auto [rest, status] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (status != std::errc() || rest != text.data() + text.size()) return std::nullopt;
  return number;
}

// 1,024 or 1.024, but not 0,125
bool could_be_grouped(std::string_view number, std::size_t mark) {
  return number.size() - mark == 4 && mark >= 1 && mark <= 3 && number[0] != '0';
}

char other_mark(char mark) {
  return mark == '.' ? ',' : '.';
}

// Drops the marks in 1,234,567 and in India's 12,34,567, and leaves those of 16.11.2023 or 1,2,3.
bool ungroup(std::string& number, char mark) {
  const auto digits_from = [&](std::size_t at) {
    return std::min(number.find_first_not_of("0123456789", at), number.size()) - at;
  };
  const std::size_t last = number.rfind(mark);
  if (last == std::string::npos) return true;
  for (auto at = number.find(mark); at != std::string::npos; at = number.find(mark, at + 1)) {
    const std::size_t digits = digits_from(at + 1);
    if (at > 0 && digits != 3 && (digits != 2 || at == last)) return false;
  }
  std::erase(number, mark);
  return true;
}

std::string_view trim_cell(std::string_view cell) {
  constexpr std::string_view kHardSpace = "\u00A0";
  cell = trim(cell);
  while (cell.starts_with(kHardSpace)) cell = trim(cell.substr(kHardSpace.size()));
  while (cell.ends_with(kHardSpace)) cell = trim(cell.substr(0, cell.size() - kHardSpace.size()));
  return cell;
}

bool may_be_padded(std::string_view cell) {
  return !cell.empty() &&
         (static_cast<signed char>(cell.front()) <= ' ' || static_cast<signed char>(cell.back()) <= ' ');
}

// A row may open with an id such as #12, or with a spreadsheet's #N/A, #REF! or ####.
bool is_comment(std::string_view line, char separator) {
  if (!line.starts_with('#')) return false;
  const std::size_t end = line.find(separator);
  const std::string_view cell = line.substr(1, end - 1);
  if (end == std::string_view::npos || cell.empty() || cell.find(' ') != std::string_view::npos) return true;
  return cell != "N/A" && !cell.ends_with('!') &&
         cell.find_first_not_of("#0123456789") != std::string_view::npos;
}

// A spreadsheet that is set to semicolons or tabs starts a cell after those too, whatever the quote marks
// say, and runs it on past our commas. A lone dash is left, since it marks a blank.
bool opens_formula(std::string_view cell, std::size_t at) {
  if (cell == "-" || std::string_view("=+-@").find(cell[at]) == std::string_view::npos) return false;
  if (at > 0) return std::string_view(";\t\r\n").find(cell[at - 1]) != std::string_view::npos;
  const auto number = read_exactly<double>(cell);
  return !number || !std::isfinite(*number);
}

}  // namespace

TableReader::TableReader(const std::string& path, const std::vector<std::string>& known_columns)
    : TableReader(LineReader(path), known_columns) {}

TableReader::TableReader(LineReader lines, const std::vector<std::string>& known_columns)
    : lines_(std::move(lines)) {
  find_header(known_columns);
  for (const std::string& name : header_) folded_header_.push_back(fold_name(name));
  decimal_marks_.resize(header_.size());
}

void TableReader::find_header(const std::vector<std::string>& known_columns) {
  std::vector<std::string> known(known_columns.size());
  std::ranges::transform(known_columns, known.begin(), fold_name);
  const auto is_known = [&](const std::string& cell) {
    return std::ranges::count(known, fold_name(cell)) > 0;
  };
  const auto needed = std::min<std::ptrdiff_t>(2, std::ssize(known_columns));
  for (auto line = lines_.next(); line && lines_.line_number() <= kMostTitleLines; line = lines_.next()) {
    // As numpy.savetxt writes a header.
    if (line->starts_with("# ")) line->remove_prefix(2);
    for (const char separator : {',', ';', '\t', '|'}) {
      separator_ = separator;
      const std::size_t filled = split_row(*line, false);
      const auto cells = std::span(cells_).first(filled);
      if (std::ranges::count_if(cells, is_known) < needed) continue;
      header_.assign(cells.begin(), cells.end());
      while (header_.size() > 1 && header_.back().empty()) header_.pop_back();
      return;
    }
  }
  throw InputError(
      "{}: no header row found; name the columns in the first row, such as {}", lines_.name(),
      join(std::span(known_columns).first(std::min<std::size_t>(6, known_columns.size())), ", "));
}

std::size_t TableReader::split_row(std::string_view line, bool may_continue) {
  const std::int64_t first_line = lines_.line_number();
  for (std::size_t filled = 1; filled <= kMostColumns; ++filled) {
    if (cells_.size() < filled) cells_.emplace_back();
    std::string& cell = cells_[filled - 1];
    cell.clear();
    while (line.starts_with(' ')) line.remove_prefix(1);
    // Each pass reads one quoted run; a doubled quote mark starts the next.
    for (bool first = true; line.starts_with('"'); first = false) {
      if (!first) cell += '"';
      line.remove_prefix(1);
      while (may_continue && line.find('"') == std::string_view::npos) {
        cell.append(line).push_back('\n');
        const auto more = lines_.next();
        if (!more || lines_.line_number() - first_line > kMostLinesInCell || cell.size() > kLongestCell) {
          throw InputError("{}:{}: a quote mark is never closed; close or remove it", lines_.name(),
                           first_line);
        }
        line = *more;
      }
      const std::size_t end = std::min(line.find('"'), line.size());
      cell += line.substr(0, end);
      line.remove_prefix(std::min(end + 1, line.size()));
    }
    const std::size_t end = line.find(separator_);
    cell += line.substr(0, end);
    if (may_be_padded(cell)) cell = std::string(trim_cell(cell));
    if (end == std::string_view::npos) return filled;
    line.remove_prefix(end + 1);
  }
  throw InputError("{}: over {} columns; is it the right file?", where(), kMostColumns);
}

std::optional<TableReader::Column> TableReader::find(std::string_view name) const {
  const std::string folded = fold_name(name);
  const auto found = std::ranges::find(folded_header_, folded);
  if (found == folded_header_.end()) return std::nullopt;
  if (std::find(found + 1, folded_header_.end(), folded) != folded_header_.end()) {
    throw InputError("{}: two columns are named {}; rename one", lines_.name(), name);
  }
  return found - folded_header_.begin();
}

TableReader::Column TableReader::column(std::string_view name) const {
  if (const auto found = find(name)) return *found;
  throw InputError("{}: no column is named {}; add it", lines_.name(), name);
}

bool TableReader::next() {
  const auto is_empty = [](const std::string& cell) { return cell.empty(); };
  while (const auto line = lines_.next()) {
    if (is_comment(*line, separator_) || line->starts_with("```")) continue;
    const std::size_t filled = split_row(*line, true);
    if (std::ranges::all_of(std::span(cells_).first(filled), is_empty)) continue;
    for (std::size_t at = filled; at < header_.size(); ++at) cells_[at].clear();
    // Files that were joined end to end repeat their header.
    if (std::ranges::equal(cells(), header_)) continue;
    overfull_ = filled > header_.size() &&
                !std::ranges::all_of(std::span(cells_).first(filled).subspan(header_.size()), is_empty);
    return true;
  }
  for (const DecimalMark& decimal : decimal_marks_) {
    if (decimal.shown != 0 || decimal.doubt.empty()) continue;
    throw InputError(
        "{} may have a decimal point or a thousands mark; write decimal commas and no other marks",
        decimal.doubt);
  }
  return false;
}

bool TableReader::is_blank(Column column) const {
  constexpr std::array<std::string_view, 8> kNothing = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"};
  return cells_[column].size() <= 4 &&
         std::ranges::find(kNothing, lower_case(cells_[column])) != kNothing.end();
}

bool TableReader::has(std::string_view name) const {
  const auto found = find(name);
  return found && !is_blank(*found);
}

// Until the column shows its decimal mark, only a comma in a comma-separated file groups digits.
bool TableReader::lone_mark_groups(Column column, char mark) const {
  DecimalMark& decimal = decimal_marks_[column];
  if (decimal.shown != 0) return mark != decimal.shown;
  if (mark == ',' && separator_ != ',' && separator_ != ';') {
    throw InputError("{} may have a decimal comma or a thousands mark; write it with neither",
                     quote(cells_[column]));
  }
  if (mark == '.' && separator_ == ';' && decimal.doubt.empty()) {
    decimal.doubt = fmt::format("{}: {}", where(column), quote(cells_[column]));
  }
  decimal.assumed = separator_ == ',' ? '.' : mark;
  return mark != decimal.assumed;
}

void TableReader::learn_decimal_mark(Column column, char mark) const {
  DecimalMark& decimal = decimal_marks_[column];
  if (decimal.assumed == other_mark(mark)) {
    throw InputError(
        "{} has '{}' as its decimal mark, but rows above were read with '{}'; write the column "
        "with decimal points and no thousands marks",
        quote(cells_[column]), mark, decimal.assumed);
  }
  decimal.shown = mark;
}

// Of two kinds of mark the later is the decimal one, and a repeated mark groups digits. A lone mark before
// three digits groups them in a count. A cell that is no number comes back as it is.
std::string TableReader::plain_number(Column column, bool is_count) const {
  if (is_blank(column)) throw InputError("this cell has no value; give a number");
  std::string number = cells_[column];
  if (number.size() > kLongestNumber) return number;
  if (number.find_first_not_of("0123456789.,") != std::string::npos) {
    number = plain_marks(number);
    for (const char space : {' ', '\''}) ungroup(number, space);
  }
  const std::size_t mark = number.find_last_of(".,");
  if (mark == std::string::npos) return number;
  const char last = number[mark];
  const bool is_doubtful = number.find_first_of(".,") == mark && could_be_grouped(number, mark);
  bool groups = number.find(last) != mark;
  if (is_doubtful) {
    const bool is_foreign_mark = last == (separator_ == ';' ? '.' : ',');
    groups = is_count ? is_foreign_mark || !number.ends_with("000") : lone_mark_groups(column, last);
  }
  const char decimal = groups ? other_mark(last) : last;
  if (!ungroup(number, other_mark(decimal))) return cells_[column];
  std::ranges::replace(number, ',', '.');
  if (!is_count && !is_doubtful && read_exactly<double>(number)) learn_decimal_mark(column, decimal);
  return number;
}

// The quick way, for a cell in which a point, if there is one, is surely the decimal mark.
std::optional<double> TableReader::unmarked_number(Column column, bool is_count) const {
  const std::string& cell = cells_[column];
  if (const auto whole = read_exactly<std::int64_t>(cell)) return static_cast<double>(*whole);
  if (is_count || separator_ == ';' || decimal_marks_[column].shown == ',') return std::nullopt;
  const auto number = read_exactly<double>(cell);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

double TableReader::number(Column column) const {
  if (const auto number = unmarked_number(column, false)) return *number;
  return with_origin(where(column), [&] { return parse_number(plain_number(column, false)); });
}

std::optional<double> TableReader::try_number(Column column, bool is_count) const {
  if (const auto number = unmarked_number(column, is_count)) return number;
  if (is_blank(column)) return std::nullopt;
  std::string plain;
  try {
    plain = plain_number(column, is_count);
  } catch (const InputError& error) {
    throw InputError("{}: {}", where(column), error.what());
  }
  const auto number = read_exactly<double>(std::string_view(plain).substr(plain.starts_with('+') ? 1 : 0));
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::int64_t TableReader::count(Column column, std::int64_t least, std::int64_t most) const {
  const auto count = read_exactly<std::int64_t>(cells_[column]);
  if (count && *count >= least && *count <= most) return *count;
  return with_origin(where(column), [&] { return parse_count(plain_number(column, true), least, most); });
}

std::string TableReader::where() const {
  return fmt::format("{}:{}", lines_.name(), lines_.line_number());
}

std::string TableReader::where(Column column) const {
  return fmt::format("{}: {}", where(), header_[column]);
}

std::string csv_line(std::span<const std::string> cells) {
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) line += ',';
    const bool needs_quotes = cell.find_first_of(",\"\r\n") != std::string::npos;
    if (needs_quotes) line += '"';
    for (std::size_t at = 0; at < cell.size(); ++at) {
      if (opens_formula(cell, at)) line += '\'';
      line.append(cell[at] == '"' ? 2 : 1, cell[at]);
    }
    if (needs_quotes) line += '"';
  }
  return line + '\n';
}

}  // namespace racktwin
