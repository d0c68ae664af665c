#pragma once

#include <string>
#include <string_view>

// Undoes what web pages, word processors and East Asian keyboards do to plain text.
namespace racktwin {

// For a number or a label: hard spaces, the minus sign and full-width forms become ASCII.
std::string plain_marks(std::string_view text);

// For a settings file, keeping its line numbers: lone carriage returns, hard spaces, a Markdown fence, and
// curly quote marks on a line that has no straight ones.
std::string plain_lines(std::string_view text);

}  // namespace racktwin
