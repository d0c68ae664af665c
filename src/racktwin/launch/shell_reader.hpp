#pragma once

#include <functional>
#include <optional>

#include "racktwin/launch/shell_words.hpp"

namespace racktwin::launch {

// The text of a file that a launch names, if there is one.
using FileLookup = std::function<std::optional<std::string>(const std::string& name)>;

struct ShellCommand {
  Words words;
  // It stands under a condition, in a function or in a loop of unknown length, so it may not run just once.
  bool is_doubtful = false;
};

// Lists the commands that a script would run, without running any. It follows variables, arrays, `for` over
// plain lists, here-documents, `bash -c` and other scripts. It decides no condition.
class ShellReader {
 public:
  // Returns whether the command was one that it wanted; any other may lead to another script.
  using Listener = std::function<bool(const ShellCommand&)>;

  ShellReader(FileLookup files, Listener listener);

  // Errors name `origin`, and the line where there are several.
  void read(std::string_view text, const std::string& origin);
  // As the script has written it so far, or else as it was.
  std::optional<std::string> file(const std::string& name);
  // The variables that were passed to commands and that no script read, and the scripts that were not found.
  std::vector<std::string> unread() const;

 private:
  class Script;

  FileLookup files_;
  Listener listener_;
  Expander expander_;
  std::map<std::string, std::string> written_;
  std::set<std::string> passed_on_;
  int depth_ = 0;
  int doubts_ = 0;  // the open blocks whose commands may not run just once
};

}  // namespace racktwin::launch
