#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "cli/flags.hpp"
#include "cli/html_report.hpp"

namespace racktwin::cli {

enum class Exit { answered = 0, our_bug = 1, bad_input = 2, answer_is_no = 3 };

// The flags that every command has.
struct Common {
  bool json = false;
  HtmlReport html;
  std::uint64_t seed = 0;
  std::optional<int> threads;
  std::vector<std::string> given;    // the names of all flags that were set
  std::string* kept_json = nullptr;  // for a caller in the same process, who gets the report too

  // Every result leaves through here: as JSON, or as what `print_report` prints; and as --html.
  void deliver(const std::function<std::string()>& json_of, const std::function<void()>& print_report) const;
  template <typename Result>
  void deliver(const Result& result, const std::function<void()>& print_report) const {
    deliver(std::function<std::string()>([&] { return to_json(result); }), print_report);
  }
  bool wants_json() const { return json || kept_json != nullptr; }

  // A flag that would be ignored is an error.
  void refuse(std::string_view reason, std::initializer_list<std::string_view> flags) const;
  void refuse_both(std::string_view flag, std::string_view other) const;
  void allow_only(std::string_view mode, std::initializer_list<std::string_view> flags) const;
};

// Binds flags to an api/ request, and prints its result. Holds no physics.
class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  virtual Exit run(const Common& common) = 0;
};

template <typename Kind>
std::unique_ptr<Command> make_command() {
  return std::make_unique<Kind>();
}

struct CommandEntry {
  std::string_view name;
  std::string_view summary;
  std::string_view example;
  std::unique_ptr<Command> (*make)();
};

}  // namespace racktwin::cli
