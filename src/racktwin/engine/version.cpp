#include "racktwin/engine/version.hpp"

#include <algorithm>
#include <charconv>

#include "racktwin/core/text.hpp"

namespace racktwin {

std::optional<bool> Version::is_before(const Version& other) const {
  if (line != other.line || numbers.empty()) return std::nullopt;
  const auto padded = [&](std::vector<std::int64_t> parts) {
    parts.resize(std::max(numbers.size(), other.numbers.size()));
    return parts;
  };
  return padded(numbers) < padded(other.numbers);
}

Version parse_version(std::string_view tag) {
  // A nightly's tag may name its CUDA before its date.
  std::string plain(tag);
  for (const std::string_view cuda : {"-cu12-", "-cu13-"}) {
    if (const std::size_t at = plain.find(cuda); at != std::string::npos) plain.erase(at, cuda.size() - 1);
  }
  const std::string_view text = plain;
  const std::size_t first_digit = std::min(text.find_first_of("0123456789"), text.size());
  Version version{.line = lower_case(text.substr(0, first_digit))};
  if (version.line == "v") version.line.clear();
  for (const std::string_view part : split(text.substr(first_digit), '.')) {
    std::int64_t number = 0;
    const auto [rest, status] = std::from_chars(part.data(), part.data() + part.size(), number);
    if (status != std::errc()) break;
    version.numbers.push_back(number);
    if (rest != part.data() + part.size()) break;
  }
  return version;
}

}  // namespace racktwin
