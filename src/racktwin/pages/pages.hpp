#pragma once

#include <string>
#include <string_view>

namespace racktwin::pages {

// What to tell a user where are_built() is false.
inline constexpr std::string_view kMissing =
    "this racktwin was built without its pages; install Node.js 20.19 or later with npm, and build again";

bool are_built();

// A whole HTML document that shows `json`. `view` is a command's name, "live" or "planner".
// `command` is the command line that a report quotes. Without pages, the document says only that they are
// missing.
std::string render(std::string_view view, std::string_view json, std::string_view command = "");

}  // namespace racktwin::pages
