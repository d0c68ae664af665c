#pragma once

#include <string>
#include <string_view>

// Undoes what web pages, word processors and East Asian keyboards do to plain text. Line numbers are kept.
namespace racktwin {

// For a number or a label: spaces, dashes, apostrophes and full-width forms become ASCII.
std::string plain_marks(std::string_view text);

// For a script: line ends, hard spaces and a Markdown fence.
std::string plain_lines(std::string_view text);

// For TOML or YAML: the same, and curly quote marks on a line that has no straight ones.
std::string plain_settings(std::string_view text);

// For JSON: a fence and hard spaces outside its strings. In them, the half of an emoji that a cut left.
std::string plain_json(std::string_view text);

}  // namespace racktwin
