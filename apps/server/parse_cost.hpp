#pragma once

#include <string_view>

// The most memory that a request takes on its way in, known before any of it is taken.
namespace racktwin::server {

// A parsed document can be fifty times the size of its text.
std::size_t bytes_to_parse(std::string_view json);
std::size_t bytes_to_tokenize(std::string_view text);

}  // namespace racktwin::server
