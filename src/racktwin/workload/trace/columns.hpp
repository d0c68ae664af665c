#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/core/units.hpp"

namespace racktwin::trace {

// What a column holds. `date` is the day, where a spreadsheet keeps it apart from the time of day.
enum class Field { time, input, output, blocks, date };
inline constexpr std::size_t kFields = 5;

template <typename Value>
struct PerField : std::array<Value, kFields> {
  Value& of(Field field) { return (*this)[static_cast<std::size_t>(field)]; }
  const Value& of(Field field) const { return (*this)[static_cast<std::size_t>(field)]; }
};

// Empty where the user named no column.
using ColumnChoices = PerField<std::string>;
ColumnChoices parse_column_choices(std::string_view text);

// A published format, known by its columns.
struct TraceFormat {
  std::string_view name;
  std::vector<std::string_view> columns;  // the time first
  std::optional<Seconds> time_unit;
  int block_tokens = 0;
  bool has_dates = false;
};

struct Columns {
  PerField<std::optional<std::size_t>> places;
  const TraceFormat* format = nullptr;
  std::string time_name;
  std::optional<Seconds> named_time_unit;  // as in arrival_ms
  std::vector<std::string> notes;
};

// The names by which a header row is known.
std::vector<std::string> header_names(const ColumnChoices& choices);

// Throws unless both lengths are found. A nested key, such as usage.prompt_tokens, also goes by its last
// part.
Columns find_columns(std::span<const std::string> header, const ColumnChoices& choices);

}  // namespace racktwin::trace
