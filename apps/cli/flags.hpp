#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace racktwin::cli {

// What a command accepts. A setter parses one value and throws InputError; the flag's name is added to it.
struct Flag {
  using Setter = std::function<void(const std::string&)>;

  std::string name;        // "--ttft", or "MODEL" for a positional
  std::string value_name;  // empty for a switch
  std::string help;
  std::string group;
  Setter set;
  bool repeatable = false;
  bool required = false;

  bool is_positional() const { return !name.starts_with('-'); }
};

class Flags {
 public:
  // The heading in --help of the flags that follow.
  void group(std::string heading) { group_ = std::move(heading); }

  Flag& add(std::string name, std::string value_name, std::string help, Flag::Setter set);
  Flag& text(std::string name, std::string value_name, std::string help, std::string& target);
  Flag& texts(std::string name, std::string value_name, std::string help, std::vector<std::string>& target);
  Flag& count(std::string name, std::string help, int& target, int least, int most);
  Flag& count(std::string name, std::string help, std::optional<int>& target, int least, int most);
  Flag& toggle(std::string name, std::string help, bool& target);

  const std::vector<Flag>& all() const { return flags_; }

 private:
  std::vector<Flag> flags_;
  std::string group_ = "Options";
};

}  // namespace racktwin::cli
