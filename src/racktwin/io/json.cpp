#include "racktwin/io/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

// Copying and printing a value recurse.
constexpr int kDeepestJson = 100;
// The largest tokenizers have two million strings and lists, and a quarter of a million keys.
constexpr std::size_t kMostValues = 10'000'000;
constexpr std::size_t kMostAllocated = 4'000'000;
constexpr std::size_t kMostKeys = 2'000'000;

// What has been read so far.
struct Extent {
  int depth = 0;
  std::size_t values = 0;
  std::size_t allocated = 0;
  std::size_t keys = 0;

  // By the first character of a token. Returns the limit that is passed, if any.
  std::string_view add(char first) {
    const bool opens = first == '[' || first == '{';
    if (opens && ++depth > kDeepestJson) return "JSON nested over 100 deep";
    if (first == ']' || first == '}') depth = std::max(depth - 1, 0);
    if (first == ':' && ++keys > kMostKeys) return "over 2 million JSON keys";
    if (first == ',' && ++values > kMostValues) return "over 10 million JSON values";
    if ((opens || first == '"') && ++allocated > kMostAllocated)
      return "over 4 million JSON strings, lists and objects";
    return {};
  }
};

std::size_t line_at(std::string_view text, std::size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

std::size_t string_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

std::size_t comment_length(std::string_view text) {
  if (text.starts_with("//") || text.starts_with("```")) return std::min(text.find('\n'), text.size());
  if (!text.starts_with("/*")) return 0;
  return std::min(text.find("*/", 2), text.size() - 2) + 2;
}

// Strict JSON with the same line numbers.
std::string make_strict(std::string_view text, const std::string& origin) {
  std::string strict;
  strict.reserve(text.size());
  Extent extent;
  for (std::size_t at = 0, length = 1; at < text.size(); at += length) {
    const std::string_view rest = text.substr(at);
    length = 1;
    if (const std::string_view excess = extent.add(rest[0]); !excess.empty())
      throw InputError("{}:{}: {}; is it the right file?", origin, line_at(text, at), excess);
    if (rest[0] == '"') {
      length = string_length(rest);
      strict += rest.substr(0, length);
    } else if (const std::size_t comment = comment_length(rest); comment > 0) {
      length = comment;
      strict.append(1, ' ').append(line_at(rest, length) - 1, '\n');
    } else if (rest.starts_with("Infinity") || rest.starts_with("NaN")) {
      length = rest[0] == 'I' ? 8 : 3;
      strict += rest[0] == 'I' ? "1e308" : "null";
    } else if (rest.starts_with("\u00A0")) {
      length = 2;
      strict += ' ';
    } else {
      if (rest[0] == ']' || rest[0] == '}') {
        const std::size_t last = strict.find_last_not_of(" \t\r\n");
        if (last != std::string::npos && strict[last] == ',') strict[last] = ' ';
      }
      strict += rest[0];
    }
  }
  return strict;
}

// The library's words, without its error code, its position or its echo of the input.
std::string cause_of(const nlohmann::json::exception& error) {
  std::string_view cause = error.what();
  const std::size_t dash = cause.find(" - ");
  cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
  return quote(cause.substr(0, cause.find("; last read")));
}

}  // namespace

Json parse_json(std::string_view text, const std::string& origin) {
  const std::string strict = make_strict(text, origin);
  try {
    // Parsing straight into the ordered type is quadratic in an object's keys, and vocabularies have 10^5.
    return Json(nlohmann::json::parse(strict));
  } catch (const nlohmann::json::parse_error& error) {
    throw InputError("{}:{}: not valid JSON: {}; mend the file or fetch it again", origin,
                     line_at(strict, std::max<std::size_t>(error.byte, 1) - 1), cause_of(error));
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: not valid JSON: {}; mend the file or fetch it again", origin, cause_of(error));
  }
}

Json read_json_file(const std::string& path) {
  return parse_json(read_text_file(path), path);
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace racktwin
