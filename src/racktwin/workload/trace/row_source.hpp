#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "racktwin/io/line_reader.hpp"
#include "racktwin/workload/trace/columns.hpp"

namespace racktwin::trace {

// The rows of a file, whatever its syntax.
class RowSource {
 public:
  virtual ~RowSource() = default;

  virtual const Columns& columns() const = 0;
  virtual bool next() = 0;
  virtual std::int64_t line() const = 0;
  // Why the row as a whole cannot be read; empty if it can.
  virtual std::string_view fault() const = 0;
  // Empty for a missing value.
  virtual std::string_view text(Field field) const = 0;
  virtual std::optional<double> number(Field field) const = 0;
};

std::unique_ptr<RowSource> table_rows(LineReader lines, const ColumnChoices& choices);
// JSON Lines, or an array of objects.
std::unique_ptr<RowSource> json_rows(LineReader lines, const ColumnChoices& choices);

}  // namespace racktwin::trace
