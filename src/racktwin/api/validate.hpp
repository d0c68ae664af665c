#pragma once

#include <optional>

#include "racktwin/api/budget.hpp"
#include "racktwin/api/output.hpp"
#include "racktwin/api/table.hpp"
#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/engine/engine.hpp"

namespace racktwin {

struct ValidateRequest {
  std::vector<std::string> tables;
  // These stand in for a column that is absent.
  std::string system = kDefaultSystem;
  std::string engine = kDefaultEngine;
  std::function<void(double)> progress = [](double) {};
};

// The rows that have one value of one property, such as the system.
struct ScoredSlice {
  std::string by;
  std::string value;
  int rows = 0;
  int answered = 0;
  std::vector<ErrorSummary> errors;  // for each metric

  double coverage() const { return 1.0 * answered / rows; }
};

struct WorstRow {
  std::int64_t line = 0;
  std::string description;
  std::string column;
  double measured = 0;
  double predicted = 0;
};

struct ScoredTable {
  std::string path;
  std::string kind;  // serving, collectives or training
  AnsweredTable answers;
  std::vector<std::string> metrics;
  ScoredSlice all;
  std::vector<ScoredSlice> slices;
  std::vector<WorstRow> worst;
};

// Predicts every row of each table, whose kind its columns show, and scores it against the row's
// measurements.
std::vector<ScoredTable> validate(const ValidateRequest& request);
std::string to_json(const std::vector<ScoredTable>& tables);
ResultJson error_json(const ErrorSummary& error);

}  // namespace racktwin
