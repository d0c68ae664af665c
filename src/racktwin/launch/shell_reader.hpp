#pragma once

#include <functional>
#include <optional>
#include <set>

#include "racktwin/launch/shell_words.hpp"

namespace racktwin::launch {

// The text of a file that a launch names, if there is one.
using FileLookup = std::function<std::optional<std::string>(const std::string& name)>;

enum class Runs { once, perhaps, any_number };

struct ShellCommand {
  Words words;
  Runs runs = Runs::once;
  Variables variables;  // those set in front of it
};

// Lists the commands that a script would run, without running any. It follows variables, arrays, functions,
// `for` over plain lists, here-documents, `bash -c` and other scripts. It decides no condition: what depends
// on one is unknown afterwards.
class ShellReader {
 public:
  // Returns whether the command was one that it wanted; any other may lead to another script.
  using Listener = std::function<bool(const ShellCommand&)>;

  ShellReader(FileLookup files, Listener listener);

  // Errors name `origin`, and the line where there are several.
  void read(std::string_view text, const std::string& origin);
  // As the script has written it so far, or else as it was. Throws if only a running shell would know.
  std::optional<Word> file(const std::string& name);
  // What the script has exported so far.
  Variables environment();

  // Scripts that were not found, and commands that are unknown throughout.
  std::set<std::string> unfollowed;

 private:
  class Script;
  struct Block {
    Runs runs = Runs::perhaps;
    std::vector<std::string> assigned, written;
    // Of a `for`: its variable, the values still to come (the next last), and where its body starts.
    std::string variable;
    Words values;
    std::string_view body;
  };

  FileLookup files_;
  Listener listener_;
  Expander expander_;
  std::map<std::string, std::optional<Word>> written_;  // empty where it cannot be known
  std::map<std::string, std::string> functions_;
  std::set<std::string> exported_;
  std::vector<std::string> locals_;
  std::vector<Block> blocks_;
  int depth_ = 0;
};

}  // namespace racktwin::launch
