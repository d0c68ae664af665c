#pragma once

#include "racktwin/calibration/validate.hpp"

namespace racktwin {

// A kind of table that `validate` scores.
struct TableKind {
  struct Metric {
    std::string column;  // its prediction is in predicted_COLUMN
    // A column that varies inversely with it, for rows that lack the first.
    std::string inverse_column;
  };
  struct Property {
    std::string name;
    std::string column;  // by default, the one of that name
    // Where the column is cut into bands: their upper ends, and their names. The last band has no end.
    std::vector<double> ends;
    std::vector<std::string> bands;
    // Otherwise, what to make of a cell, if it is not taken as it is.
    std::string (*meaning)(const std::string& cell) = nullptr;

    // Empty where the row does not say.
    std::string of(const TableReader& row) const;
  };

  std::string name;
  std::vector<std::string> marks;  // columns that only this kind has
  AnsweredTable (*answer)(const std::string& path, const ValidateRequest& request);
  std::vector<Metric> metrics;
  std::vector<Property> properties;
};

const std::vector<TableKind>& table_kinds();

}  // namespace racktwin
