#include "racktwin/core/unit_text.hpp"

#include <charconv>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin {

const UnitName* UnitNames::find(std::string_view name) const {
  const UnitName* loose = nullptr;
  int loose_matches = 0;
  for (const UnitName& unit : all) {
    if (unit.name == name) return &unit;
    if (lower_case(unit.name) == lower_case(name)) {
      loose = &unit;
      ++loose_matches;
    }
  }
  return loose_matches == 1 ? loose : nullptr;
}

const UnitName& UnitNames::require(std::string_view name, std::string_view text) const {
  if (const UnitName* unit = find(name)) return *unit;
  throw InputError("{} has {} unit; write it like {}", quote(text),
                   name.empty() ? "no" : "an unknown or ambiguous", example);
}

WrittenNumber read_written(std::string_view text, std::string_view example) {
  // A plus sign, '_' between digits, and ',' before a group of exactly three: in 189,471, but not in 0,125.
  static const Regex idle(R"(\A[-+]?0\d*,.*(*SKIP)(*F)|\A\+(?!-)|(?<=\d)(?:_(?=\d)|,(?=\d{3}(?!\d))))");
  const std::string plain = idle.replace(trim(plain_marks(text)), "");
  double number = 0;
  const auto [rest, status] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  if (status != std::errc() || !std::isfinite(number)) {
    throw InputError("{} is not a number; write it like {}", quote(text), example);
  }
  return {number, std::string(trim(std::string_view(plain).substr(rest - plain.data())))};
}

}  // namespace racktwin
