#include "racktwin/core/text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "racktwin/core/error.hpp"

namespace racktwin {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// Of the first character. Zero for a control character or broken UTF-8, which Python and JSON would refuse.
std::size_t printable_length(std::string_view text) {
  std::int32_t point = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(text.data()), std::ssize(text), &point);
  return length < 0 || point < ' ' || (point >= 0x7F && point < 0xA0) ? 0 : length;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const auto first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

void add_once(std::vector<std::string>& lines, std::string_view line) {
  if (!line.empty() && std::ranges::find(lines, line) == lines.end()) lines.emplace_back(line);
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 160;
  std::string quoted = "'";
  std::size_t at = 0;
  while (at < std::min(text.size(), kLongest)) {
    const std::size_t length = printable_length(text.substr(at));
    quoted +=
        length > 0 ? text.substr(at, length) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[at]));
    at += std::max<std::size_t>(length, 1);
  }
  return quoted + (at < text.size() ? "...'" : "'");
}

std::string fold_name(std::string_view name) {
  std::string folded = lower_case(trim(name));
  std::erase_if(folded, [](char letter) { return letter == '-' || letter == '_' || letter == ' '; });
  return folded;
}

bool same_name(std::string_view a, std::string_view b) {
  return fold_name(a) == fold_name(b);
}

std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> candidates) {
  constexpr std::size_t kLongestSlip = 200;
  if (name.size() > kLongestSlip) return std::nullopt;
  const std::string wanted = fold_name(name);
  std::optional<std::string> nearest;
  std::size_t least = wanted.size() / 4 + 3;
  for (const std::string& candidate : candidates) {
    const std::string folded = fold_name(candidate);
    const bool is_part = wanted.size() >= 3 && folded.find(wanted) != std::string::npos;
    const std::size_t distance = is_part ? 1 : edit_distance(wanted, folded);
    if (distance < least && distance < wanted.size()) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::size_t find_name(std::string_view kind, std::string_view name, std::span<const std::string> candidates) {
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (same_name(name, candidates[index])) return index;
  }
  constexpr std::size_t kMostListed = 24;
  const auto nearest = nearest_name(name, candidates);
  const std::string guess = nearest ? fmt::format("did you mean {}? ", *nearest) : "";
  const std::string choices = candidates.size() <= kMostListed ? "one of " + join(candidates, ", ")
                                                               : "a name that `racktwin list` shows";
  throw InputError("unknown {} {}; {}{}se {}", kind, quote(name), guess, nearest ? 'U' : 'u', choices);
}

}  // namespace racktwin
