#pragma once

#include <optional>

#include "racktwin/calibration/cache_score.hpp"
#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/engine/engine.hpp"
#include "racktwin/options/schema.hpp"
#include "racktwin/questions/machine.hpp"
#include "racktwin/questions/table.hpp"

namespace racktwin {

struct ValidateRequest {
  std::vector<std::string> tables;
  // These stand in for a column that is absent.
  std::string system = kDefaultSystem;
  std::string engine;
  bool is_brief = false;
};
void declare(Schema& schema, ValidateRequest& request);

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
  CacheScore cache;  // of the rows that replay sessions
};

struct ValidateResult {
  std::vector<ScoredTable> tables;
  bool is_brief = false;

  Outcome outcome() const;
};

// Predicts every row of each table, whose kind its columns show, and scores it against the row's
// measurements.
ValidateResult validate(const ValidateRequest& request);

}  // namespace racktwin
