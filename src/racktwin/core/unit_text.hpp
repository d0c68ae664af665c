#pragma once

#include <string>
#include <string_view>
#include <vector>

// The reader of a number and its unit, behind quantity_text.hpp and plant_units.hpp. It throws InputError.
namespace racktwin {

struct UnitName {
  std::string_view name;
  double scale;
};

// The first `shown` units are the ones printed; the rest are only read.
struct UnitNames {
  std::string_view example;
  std::size_t shown;
  std::vector<UnitName> all;

  // Letter case is forgiven unless two units then match, as GB/s and Gb/s do. Null if none does.
  const UnitName* find(std::string_view name) const;
  // The same, but it throws, and quotes the `text` that had the name.
  const UnitName& require(std::string_view name, std::string_view text) const;
};

struct WrittenNumber {
  double number;
  std::string unit;  // whatever follows the number
};

WrittenNumber read_written(std::string_view text, std::string_view example);

}  // namespace racktwin
