#include "racktwin/questions/table.hpp"

#include <algorithm>
#include <atomic>
#include <set>

#include "racktwin/core/parallel.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/hardware/unvalidated.hpp"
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

  std::atomic<int> begun = 0;
  parallel_for(answers.size(), [&](std::size_t index) {
    report_progress("Answering", begun++ / static_cast<double>(answers.size()));
    std::vector<std::string>& row = table.rows[index];
    if (answers[index])
      row.back() = error_of([&] { std::ranges::move(answers[index](), &row[kept.size()]); });
  });
  report_progress("Answering", 1);
  for (const auto& row : table.rows) table.unanswered += row.back().empty() ? 0 : 1;
  return table;
}

AnsweredTable with_unvalidated_marks(AnsweredTable table, const std::string& usual_system) {
  const auto names_systems = [](const std::string& name) { return same_name(name, "system"); };
  const auto column =
      static_cast<std::size_t>(std::ranges::find_if(table.header, names_systems) - table.header.begin());
  std::set<std::string> systems;
  for (const auto& row : table.rows)
    systems.insert(column < row.size() && !row[column].empty() ? row[column] : usual_system);
  // A system that does not load has its error in its rows.
  for (const std::string& name : systems)
    error_of([&] { mark_unvalidated(table.assumptions, load_system(name)); });
  return table;
}

// A CSV has no place for assumptions, so they are said beside it.
Outcome AnsweredTable::outcome() const {
  Outcome outcome{.warnings = assumptions};
  if (unanswered > 0)
    outcome.warnings.push_back(
        fmt::format("{} of {} rows have no answer; the error column says why", unanswered, rows.size()));
  return outcome;
}

}  // namespace racktwin
