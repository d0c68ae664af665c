#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Writing shell scripts.
namespace racktwin::launch {

struct File {
  std::string name;
  std::string text;

  bool is_script() const { return text.starts_with("#!"); }
};

// What an export writes, and where that departs from what was priced.
struct Bundle {
  std::vector<File> files;
  std::vector<std::string> caveats;
  std::string steps;  // for the README: how to start it
  int gpus = 0;       // that it asks the cluster for
};

// One argument, whatever `text` holds.
std::string shell_word(std::string_view text);
// Lines of comment, whatever `text` holds.
std::string comment(std::string_view text);
// The sentence that every file carries. `target` is the software and its version.
std::string provenance(std::string_view target);
// The first lines of a script. Slurm reads `directives` only before the first command.
std::string script_header(std::string_view purpose, std::string_view target,
                          std::string_view directives = "");

// A command with a flag on each line. Values are shell text: pass the user's through shell_word.
class CommandText {
 public:
  explicit CommandText(std::string start) : text_(std::move(start)) {}

  CommandText& add(std::string_view words);
  template <typename Value>
  CommandText& add(std::string_view flag, const Value& value) {
    return add(fmt::format("{} {}", flag, value));
  }
  template <typename Value>
  CommandText& add(std::string_view flag, const std::optional<Value>& value) {
    return value ? add(flag, *value) : *this;
  }
  CommandText& add_if(bool is_wanted, std::string_view words) { return is_wanted ? add(words) : *this; }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace racktwin::launch
