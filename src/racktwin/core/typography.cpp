#include "racktwin/core/typography.hpp"

#include <algorithm>

namespace racktwin {
namespace {

constexpr std::string_view kHardSpace = "\u00A0";

bool is_ascii(std::string_view text) {
  return std::ranges::none_of(text, [](char byte) { return static_cast<signed char>(byte) < 0; });
}

std::string replaced(std::string_view text, std::string_view from, char to) {
  std::string result;
  for (auto at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).push_back(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

// U+FF01 to U+FF5E repeat ASCII from '!' to '~'. Zero for any other character.
char narrow_form(std::string_view text) {
  if (text.size() < 3 || text[0] != '\xEF' || (text[1] != '\xBC' && text[1] != '\xBD')) return 0;
  const int offset = (text[1] & 1) << 6 | (text[2] & 0x3F);
  return offset >= 1 && offset <= 0x5E ? static_cast<char>(' ' + offset) : 0;
}

std::string plain_line(std::string_view line, bool& in_long_text) {
  if (line.starts_with("```") && !in_long_text) return {};
  const bool is_prose = in_long_text || line.find_first_of("\"'") != std::string_view::npos;
  if (const auto mark = line.find(R"(""")"); mark != std::string_view::npos && mark == line.rfind(R"(""")"))
    in_long_text = !in_long_text;
  if (is_ascii(line)) return std::string(line);
  const std::string spaced = replaced(line, kHardSpace, ' ');
  return is_prose ? spaced : replaced(replaced(spaced, "“", '"'), "”", '"');
}

}  // namespace

std::string plain_marks(std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  std::string plain;
  while (!text.empty()) {
    const char narrow = narrow_form(text);
    plain += narrow != 0 ? narrow : text.front();
    text.remove_prefix(narrow != 0 ? 3 : 1);
  }
  for (const std::string_view space : {kHardSpace, {"\u202F"}, {"\u2009"}})
    plain = replaced(plain, space, ' ');
  return replaced(plain, "\u2212", '-');
}

std::string plain_lines(std::string_view text) {
  const auto lacks = [&](char mark) { return text.find(mark) == std::string_view::npos; };
  // The last two open a hard space and a curly quote mark.
  if (lacks('\r') && lacks('`') && lacks('\xC2') && lacks('\xE2')) return std::string(text);
  std::string plain;
  bool in_long_text = false;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    plain.append(plain_line(text.substr(0, end), in_long_text)).push_back('\n');
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
  }
  return plain;
}

}  // namespace racktwin
