#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace racktwin {

enum class DateOrder { dmy, mdy, ymd };
inline constexpr std::array<std::string_view, 3> kDateOrderNames = {"dmy", "mdy", "ymd"};

DateOrder parse_date_order(std::string_view text);

struct DateTime {
  // Microseconds since 1970 in UTC, indexed by DateOrder; nothing where that order gives no date. All are
  // equal unless `depends_on_order`. A time without a zone counts as UTC, one without a date as 1 January
  // 1970.
  std::array<std::optional<std::int64_t>, kDateOrderNames.size()> readings;
  bool depends_on_order = false;  // written like 01/02/2024
  bool has_date = false;
  bool has_zone = false;

  std::optional<std::int64_t> in(DateOrder order) const { return readings[static_cast<std::size_t>(order)]; }
};

// A date, a time of day or both, from 1970 to 2199, as people and programs spell them: ISO 8601,
// 16.11.2023 18:15:46,68, 11/16/23 6:15 PM, Thu, 16 Nov 2023 18:15:46 GMT, 16/Nov/2023:18:15:46 +0100.
std::optional<DateTime> read_date_time(std::string_view text);

}  // namespace racktwin
