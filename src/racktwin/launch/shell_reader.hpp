#pragma once

#include <functional>
#include <set>

#include "racktwin/launch/shell_words.hpp"

namespace racktwin::launch {

// The text of a file that a launch names, if there is one.
using FileLookup = std::function<std::optional<std::string>(const std::string& name)>;

enum class Runs { once, perhaps, any_number };

struct ShellCommand {
  Words words;
  Runs runs = Runs::once;
  std::function<Variables()> environment;
  // As the script has written it so far, or else as it was. Throws if only a running shell would know.
  std::function<std::optional<Word>(const std::string& name)> file;
};

// Returns whether the command was one that it wanted; any other may lead to another script.
using ShellListener = std::function<bool(const ShellCommand&)>;

// Lists the commands that a script would run, without running any. What depends on a condition is unknown
// after it. Returns the scripts that were not found, and the commands that are unknown throughout.
std::set<std::string> read_script(std::string_view text, const std::string& origin, const FileLookup& files,
                                  const ShellListener& listener);

}  // namespace racktwin::launch
