#include "racktwin/emulator/tokenizer_text.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::size_t character_length(char lead) {
  return std::max(std::countl_one(static_cast<std::uint8_t>(lead)), 1);
}

bool continues(char byte) {
  return (byte & 0xC0) == 0x80;
}

// Removes the first character and returns it.
std::int32_t take_character(std::string_view& text) {
  std::int32_t character = 0;
  text.remove_prefix(utf8proc_iterate(bytes_of(text), std::ssize(text), &character));
  return character;
}

// How many bytes could begin a well-formed character: the Unicode Standard's table 3-7.
std::size_t well_formed_prefix(std::string_view text) {
  const std::uint8_t* bytes = bytes_of(text);
  if (bytes[0] < 0x80) return 1;
  if (bytes[0] < 0xC2 || bytes[0] > 0xF4) return 0;
  const int least = bytes[0] == 0xE0 ? 0xA0 : bytes[0] == 0xF0 ? 0x90 : 0x80;
  const int most = bytes[0] == 0xED ? 0x9F : bytes[0] == 0xF4 ? 0x8F : 0xBF;
  if (text.size() < 2 || bytes[1] < least || bytes[1] > most) return 1;
  std::size_t length = 2;
  while (length < std::min(character_length(text[0]), text.size()) && continues(text[length])) ++length;
  return length;
}

bool starts_with_space(std::string_view text) {
  const std::int32_t character = take_character(text);
  const utf8proc_category_t category = utf8proc_category(character);
  return (character >= '\t' && character <= '\r') || character == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

int combining_class(std::int32_t character) {
  return utf8proc_get_property(character)->combining_class;
}

// The patterns are written for Oniguruma, whose \s is Unicode's White_Space. PCRE2's also takes U+180E, and
// it knows the property from 10.40 on.
std::string in_pcre2_syntax(const std::string& pattern) {
  if (PCRE2_MAJOR == 10 && PCRE2_MINOR < 40) return pattern;
  std::string result;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const std::string item = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    at += item.size() - 1;
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
  }
  return result;
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::size_t length = well_formed_prefix(bytes);
    text += length == character_length(bytes[0]) ? bytes.substr(0, length) : "\uFFFD";
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::string to_nfc(std::string_view text) {
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  std::vector<std::int32_t> characters;
  characters.reserve(text.size() + 1);
  while (!text.empty()) {
    // A canonical decomposition has at most four characters.
    std::array<std::int32_t, 4> parts{};
    const auto count =
        utf8proc_decompose_char(take_character(text), parts.data(), parts.size(), kOptions, nullptr);
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  // utf8proc's own ordering of marks is quadratic in the length of a run.
  for (auto run = characters.begin(); run != characters.end();) {
    run = std::find_if(run, characters.end(), combining_class);
    const auto end = std::find_if_not(run, characters.end(), combining_class);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end;
  }
  // It encodes in place, and adds a terminator.
  characters.push_back(0);
  const auto length = utf8proc_reencode(characters.data(), std::ssize(characters) - 1, kOptions);
  return {reinterpret_cast<const char*>(characters.data()), static_cast<std::size_t>(length)};
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && starts_with_space(text)) take_character(text);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    std::size_t last = text.size() - 1;
    while (continues(text[last])) --last;
    if (!starts_with_space(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

Splitter::Splitter(SplitRule rule) : rule_(std::move(rule)) {
  if (rule_.pattern.empty()) return;
  regex_.emplace(rule_.literal ? rule_.pattern : in_pcre2_syntax(rule_.pattern),
                 fmt::format("the Split pattern {} fails", quote(rule_.pattern)), rule_.literal);
}

void Splitter::split(std::string_view text, const std::function<void(std::string_view)>& take) const {
  if (text.empty()) return;
  std::string spaced;
  if (rule_.prefix_space && text[0] != ' ') text = spaced = " " + std::string(text);
  if (!regex_) return take(text);
  std::size_t done = 0;
  for (std::size_t from = 0; done < text.size();) {
    const auto [start, end] = regex_->find(text, from);
    if (rule_.keep_gaps && start > done) take(text.substr(done, start - done));
    if (rule_.keep_matches && end > start) take(text.substr(start, end - start));
    from = done = end;
    if (start == end && end < text.size()) from += character_length(text[end]);
  }
}

}  // namespace racktwin
