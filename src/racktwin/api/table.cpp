#include "racktwin/api/table.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "racktwin/api/output.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/kept_rows.hpp"

namespace racktwin {
namespace {

template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  } catch (const Infeasible& error) {
    return error.what();
  }
  return {};
}

ResultJson typed(const std::string& cell) {
  if (cell.empty()) return nullptr;
  double number = 0;
  const auto [rest, status] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  if (status != std::errc() || rest != cell.data() + cell.size() || !std::isfinite(number)) return cell;
  const bool is_whole = cell.size() < 16 && cell.find_first_not_of("0123456789") == std::string::npos;
  return is_whole ? ResultJson(std::llround(number)) : ResultJson(number);
}

}  // namespace

AnsweredTable answer_table(TableReader& reader, const std::vector<std::string>& added_columns,
                           const std::function<RowAnswer(const TableReader&)>& read_row) {
  std::vector<std::string> added = added_columns;
  added.emplace_back("error");
  // A table that was answered before has its old answers replaced.
  std::vector<TableReader::Column> kept;
  AnsweredTable table;
  for (TableReader::Column column = 0; column < reader.header().size(); ++column) {
    const std::string& name = reader.header()[column];
    if (std::ranges::any_of(added, [&](const std::string& each) { return same_name(each, name); })) continue;
    kept.push_back(column);
    table.header.push_back(name);
  }
  table.header.insert(table.header.end(), added.begin(), added.end());

  std::vector<RowAnswer> answers;
  KeptRows kept_rows;
  while (reader.next()) {
    kept_rows.add(reader);
    std::vector<std::string>& row = table.rows.emplace_back(table.header.size());
    std::ranges::transform(kept, row.begin(),
                           [&](TableReader::Column column) { return reader.text(column); });
    RowAnswer& answer = answers.emplace_back();
    row.back() = error_of([&] {
      if (reader.is_overfull()) {
        throw InputError("{}: more cells than the header has names; quote any cell that holds the separator",
                         reader.where());
      }
      answer = read_row(reader);
    });
  }
  if (table.rows.empty())
    throw InputError("{}: the table has no rows; add one under the header", reader.where());

  parallel_for(answers.size(), [&](std::size_t index) {
    std::vector<std::string>& row = table.rows[index];
    if (answers[index])
      row.back() = error_of([&] { std::ranges::move(answers[index](), &row[kept.size()]); });
  });
  for (const auto& row : table.rows) table.unanswered += row.back().empty() ? 0 : 1;
  return table;
}

std::string to_csv(const AnsweredTable& table) {
  std::string text = csv_line(table.header);
  for (const auto& row : table.rows) text += csv_line(row);
  return text;
}

ResultJson rows_json(const AnsweredTable& table) {
  ResultJson rows = ResultJson::array();
  for (const auto& cells : table.rows) {
    ResultJson& row = rows.emplace_back();
    for (std::size_t column = 0; column < cells.size(); ++column)
      row[table.header[column]] = typed(cells[column]);
  }
  return rows;
}

std::string to_json(const AnsweredTable& table) {
  return json_document({{"rows", rows_json(table)}, {"unanswered", table.unanswered}});
}

}  // namespace racktwin
