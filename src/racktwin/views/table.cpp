#include "racktwin/questions/table.hpp"

#include <charconv>
#include <cmath>

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

Json typed(const std::string& cell) {
  if (cell.empty()) return nullptr;
  double number = 0;
  const auto [rest, status] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  if (status != std::errc() || rest != cell.data() + cell.size() || !std::isfinite(number)) return cell;
  const bool is_whole = cell.size() < 16 && cell.find_first_not_of("0123456789") == std::string::npos;
  return is_whole ? Json(std::llround(number)) : Json(number);
}

}  // namespace

Json rows_json(const AnsweredTable& table) {
  Json rows = Json::array();
  for (const auto& cells : table.rows) {
    Json& row = rows.emplace_back();
    for (std::size_t column = 0; column < cells.size(); ++column)
      row[table.header[column]] = typed(cells[column]);
  }
  return rows;
}

Json to_json(const AnsweredTable& table) {
  return {{"rows", rows_json(table)}, {"unanswered", table.unanswered}, {"assumptions", table.assumptions}};
}

void print_report(Report& out, const AnsweredTable& table) {
  out.add(csv_line(table.header));
  for (const auto& row : table.rows) out.add(csv_line(row));
}

}  // namespace racktwin
