#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

// An input's first line names a parser, and the rest is what that parser reads. The parser may answer or
// throw an InputError or Infeasible. Anything else is a finding.
namespace racktwin::fuzz {

using Parsers = std::map<std::string, std::function<void(const std::string& text)>, std::less<>>;

// Each target defines this.
Parsers parsers();

// False if the first line names no parser.
bool run(std::string_view input);

// Writes a file in this process's scratch folder, and returns its path.
std::string file_with(std::string_view contents, const std::string& name = "input");

// A safetensors file whose header is the first line, so that a mutation need not also mend its length.
std::string with_length(const std::string& text);

// For parsers that open the paths in their input, and must stay inside the scratch folder.
bool names_outside_path(std::string_view text);

void require(bool holds, const char* property);

}  // namespace racktwin::fuzz
