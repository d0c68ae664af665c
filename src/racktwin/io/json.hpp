#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace racktwin {

// Keeps keys in the order they are added. Finding a key is a linear search: iterate over large objects.
using Json = nlohmann::ordered_json;

// Also takes comments, trailing commas, and Python's bare Infinity (as 1e308) and NaN (as null).
// Keys come sorted. Errors name `origin` and the line.
Json parse_json(std::string_view text, const std::string& origin);
Json read_json_file(const std::string& path);

// At a path of keys, such as "rope.theta". Null if it is absent, or null.
const Json* find_path(const Json& root, std::string_view path);

// In quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace racktwin
