#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace racktwin {

// "dynamo-0.8.1.post2" is 0, 8, 1 in the line "dynamo-".
struct Version {
  std::string line;
  std::vector<std::int64_t> numbers;

  // Empty where the two are of different lines, and so have no order.
  std::optional<bool> is_before(const Version& other) const;
};

Version parse_version(std::string_view tag);

}  // namespace racktwin
