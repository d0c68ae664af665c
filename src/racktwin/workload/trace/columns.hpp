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

// What a column holds.
enum class Field {
  time,
  input,
  output,
  blocks,
  date,  // where a spreadsheet keeps it apart from the time of day
  cache_read,
  cache_written,
  requests,  // that a row of totals counts
  end,       // of the period that it covers
  images,
  image_tokens,
  session,
  // These are read only beside a session.
  parent,  // the turn before, where `session` names each turn
  spawner,
  pause,
  latency,
  reused,
  id_scope,
  context_mode,
};
inline constexpr std::size_t kFields = static_cast<std::size_t>(Field::context_mode) + 1;

constexpr bool is_time(Field field) {
  return field == Field::time || field == Field::end || field == Field::pause || field == Field::latency;
}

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
  std::optional<Seconds> duration_unit;  // of pauses and latencies
  bool adds_to_history = false;          // a turn's input is only its new tokens
  bool is_json_only = false;
};

struct Columns {
  PerField<std::optional<std::size_t>> places;
  const TraceFormat* format = nullptr;
  PerField<std::string> names;
  std::vector<std::string> notes;

  bool has(Field field) const { return places.of(field).has_value(); }
  // As in arrival_ms.
  std::optional<Seconds> named_unit(Field field) const;
};

// The names by which a header row is known.
std::vector<std::string> header_names(const ColumnChoices& choices);

// Throws unless both lengths are found. A nested key, such as usage.prompt_tokens, also goes by its last
// part.
Columns find_columns(std::span<const std::string> header, const ColumnChoices& choices, bool is_json);

}  // namespace racktwin::trace
