#pragma once

// The library asks for this only under NDEBUG, which our builds leave out.
#define RAPIDJSON_FORCEINLINE __attribute__((always_inline))
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <string_view>

// For the sources that listen to the parser. RapidJSON reads all JSON, as it takes what Python and editors
// write and keeps up with a long trace; the Json type only holds and prints it.
namespace racktwin {

// Numbers come as text, since std::from_chars rounds correctly and the parser does not.
inline constexpr unsigned kJsonDialect = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                                         rapidjson::kParseNanAndInfFlag |
                                         rapidjson::kParseNumbersAsStringsFlag;
// The parser recurses, as do copying and printing a value.
inline constexpr std::size_t kDeepestJson = 100;

// In the parser's words, without their full stop.
inline std::string_view json_fault(const rapidjson::ParseResult& result) {
  const std::string_view sentence = rapidjson::GetParseError_En(result.Code());
  return sentence.substr(0, sentence.rfind('.'));
}

}  // namespace racktwin
