#include "racktwin/core/table_reader.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

constexpr int kMostTitleLines = 100;
constexpr int kMostLinesInCell = 1000;
constexpr std::size_t kMostColumns = 10'000;

template <typename Number>
std::optional<Number> read_exactly(std::string_view text) {
  Number number{};
  const auto [rest, status] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (status != std::errc() || rest != text.data() + text.size()) return std::nullopt;
  return number;
}

void erase_all(std::string& text, std::string_view part) {
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at))
    text.erase(at, part.size());
}

// 1,024 or 1.024, but not 0,125
bool could_be_grouped(std::string_view number, std::size_t mark) {
  return number.size() - mark == 4 && mark >= 1 && mark <= 3 && number[0] != '0';
}

}  // namespace

TableReader::TableReader(const std::string& path, const std::vector<std::string>& known_columns)
    : TableReader(LineReader(path), known_columns) {}

TableReader::TableReader(LineReader lines, const std::vector<std::string>& known_columns)
    : lines_(std::move(lines)) {
  find_header(known_columns);
  for (const std::string& name : header_) folded_header_.push_back(fold_name(name));
}

void TableReader::find_header(const std::vector<std::string>& known_columns) {
  const auto is_known = [&](const std::string& cell) {
    return std::ranges::any_of(known_columns, [&](const std::string& name) { return same_name(name, cell); });
  };
  const auto needed = std::min<std::ptrdiff_t>(2, std::ssize(known_columns));
  for (auto line = lines_.next(); line && lines_.line_number() <= kMostTitleLines; line = lines_.next()) {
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
        if (!more || lines_.line_number() - first_line > kMostLinesInCell) {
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
    if (const std::string_view trimmed = trim(cell); trimmed.size() != cell.size())
      cell = std::string(trimmed);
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
    if (line->starts_with('#')) continue;
    const std::size_t filled = split_row(*line, true);
    if (std::ranges::all_of(std::span(cells_).first(filled), is_empty)) continue;
    for (std::size_t at = filled; at < header_.size(); ++at) cells_[at].clear();
    // Files that were joined end to end repeat their header.
    if (std::ranges::equal(cells(), header_)) continue;
    overfull_ = filled > header_.size() &&
                !std::ranges::all_of(std::span(cells_).first(filled).subspan(header_.size()), is_empty);
    return true;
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

// Of two kinds of mark the later is the decimal one, and a repeated mark groups digits. A lone mark before
// three digits groups them in a count; in any other number, only a comma in a comma-separated file does.
std::string TableReader::plain_number(Column column, bool is_count) const {
  if (is_blank(column)) throw InputError("this cell is empty; give a number");
  std::string number = cells_[column];
  for (const std::string_view space : {" ", "'", "\u00A0", "\u202F", "\u2019"}) erase_all(number, space);
  const std::size_t mark = number.find_last_of(".,");
  if (mark == std::string::npos) return number;
  const char last = number[mark];
  const bool is_lone = number.find_first_of(".,") == mark;
  bool groups = number.find(last) != mark;
  if (is_lone && could_be_grouped(number, mark)) {
    const bool is_foreign_mark = last == (separator_ == ';' ? '.' : ',');
    if (!is_count && last == ',' && separator_ != ',' && separator_ != ';') {
      throw InputError("{} may have a decimal comma or a thousands mark; write it with neither",
                       quote(number));
    }
    groups = is_count ? is_foreign_mark || !number.ends_with("000") : last == ',' && is_foreign_mark;
  }
  erase_all(number, last == '.' ? "," : ".");
  if (groups) std::erase(number, last);
  std::ranges::replace(number, ',', '.');
  return number;
}

double TableReader::number(Column column) const {
  if (const auto number = read_exactly<double>(cells_[column]); number && std::isfinite(*number))
    return *number;
  return blaming(where(column), [&] { return parse_number(plain_number(column, false)); });
}

std::int64_t TableReader::count(Column column, std::int64_t least, std::int64_t most) const {
  const auto count = read_exactly<std::int64_t>(cells_[column]);
  if (count && *count >= least && *count <= most) return *count;
  return blaming(where(column), [&] { return parse_count(plain_number(column, true), least, most); });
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
    const bool is_formula = cell.size() > 1 && cell.find_first_of("=+-@") == 0 && !read_exactly<double>(cell);
    const bool needs_quotes = cell.find_first_of(",\"\r\n") != std::string::npos;
    if (needs_quotes) line += '"';
    if (is_formula) line += '\'';
    for (const char letter : cell) line.append(letter == '"' ? 2 : 1, letter);
    if (needs_quotes) line += '"';
  }
  return line + '\n';
}

}  // namespace racktwin
