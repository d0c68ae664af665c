#include "racktwin/core/typography.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>

#include "racktwin/core/regex.hpp"

// In the patterns, what stands before (*SKIP)(*F) is passed over unchanged.
namespace racktwin {

std::string plain_marks(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return std::string(text);
  // The full-width forms repeat ASCII from '!' to '~'. NFKC would map them too, but read 10² as 102.
  const auto narrow = [](std::int32_t point, void*) {
    return point >= 0xFF01 && point <= 0xFF5E ? point - 0xFF01 + '!' : point;
  };
  std::uint8_t* mapped = nullptr;
  const auto size = utf8proc_map_custom(reinterpret_cast<const std::uint8_t*>(text.data()), std::ssize(text),
                                        &mapped, UTF8PROC_LUMP, narrow, nullptr);
  std::string plain(size < 0 ? text : std::string_view(reinterpret_cast<char*>(mapped), size));
  std::free(mapped);
  return plain;
}

std::string plain_lines(std::string_view text) {
  static const Regex spaces("\r\n?(*:\n)|\u00A0(*: )");
  static const Regex fences(R"re("""(?s:.*?)"""(*SKIP)(*F)|^```.*)re");
  return fences.replace(spaces.replace(text), "");
}

std::string plain_settings(std::string_view text) {
  static const Regex curly(R"re(^[^"'\n]*+(?:"""(?s:.*?)"""|["']).*(*SKIP)(*F)|“|”)re");
  return curly.replace(plain_lines(text), "\"");
}

std::string plain_json(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (!has("```") && !has("\u00A0") && !has("\\u")) return std::string(text);
  static const Regex pasted(R"((?x)
      (?: "(?:[^"\\]++|\\.)*+"? | //.* | /\*(?s:.*?)(?:\*/|\z) ) (*SKIP)(*F)
    | ```.* | \xC2\xA0)");
  static const Regex lone_surrogates(R"((?ix)
      (?: \\\\ | \\ud[89ab]..\\ud[c-f].. ) (*SKIP)(*F)
    | \\ud[89a-f][[:xdigit:]]{2})");
  return lone_surrogates.replace(pasted.replace(text, " "), "\uFFFD");
}

}  // namespace racktwin
