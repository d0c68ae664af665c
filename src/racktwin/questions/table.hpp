#pragma once

#include <functional>
#include <string>
#include <vector>

#include "racktwin/io/table_reader.hpp"
#include "racktwin/options/schema.hpp"

namespace racktwin {

// A table of questions, printed again with the answers and an `error` column added.
struct AnsweredTable {
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;
  int unanswered = 0;
  std::vector<std::string> assumptions;

  Outcome outcome() const;
};

// Marks each unvalidated system that a row names, or that stands in where a row names none.
AnsweredTable with_unvalidated_marks(AnsweredTable table, const std::string& usual_system);

// Gives the cells of the added columns. Runs on any thread.
using RowAnswer = std::function<std::vector<std::string>()>;

// `read_row` turns the reader's current row into its question. What it or the answer throws as InputError or
// Infeasible goes into that row's `error` cell, and the other rows go on.
AnsweredTable answer_table(TableReader& reader, const std::vector<std::string>& added_columns,
                           const std::function<RowAnswer(const TableReader&)>& read_row);

}  // namespace racktwin
