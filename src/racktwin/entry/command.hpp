#pragma once

#include <functional>
#include <span>
#include <variant>

#include "racktwin/options/schema.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {

enum class Exit { answered = 0, our_bug = 1, bad_input = 2, answer_is_no = 3 };

// Whoever asked: the command line, a program that links the library, or a client of the server.
struct Recipient {
  // Takes the JSON if --json was given, and otherwise the styled report.
  std::function<void(const std::string&)> print;
  std::function<void(std::string_view)> warn;
  // Where a recipient inside another program's process also gets the JSON.
  std::string* json = nullptr;
};

class Question;

struct Command {
  std::string_view name;
  // Declares the options of a new request, and returns what answers it.
  std::function<std::function<Exit(const Question&)>(Schema&)> declare;
  bool has_page = false;   // a view of its name in web/src/reports
  bool has_route = false;  // POST /racktwin/v1/NAME
};

// One asking of a command: its schema, with the options that every command has, bound to a new request.
class Question {
 public:
  explicit Question(const Command& command);
  Question(const Question&) = delete;

  const Schema& schema() const { return schema_; }
  // Throws InputError, Infeasible or Interrupted.
  Exit ask(const std::vector<Given>& options, const Recipient& recipient);

  // For the command. Every result leaves through here.
  template <typename Result>
  Exit deliver(const Result& result) const {
    Outcome outcome;
    if constexpr (requires { result.outcome(); }) outcome = result.outcome();
    return deliver([&] { return json_document(to_json(result)); },
                   [&](Report& out) { print_report(out, result); }, outcome);
  }
  template <typename... Results>
  Exit deliver(const std::variant<Results...>& any) const {
    return std::visit([this](const auto& result) { return deliver(result); }, any);
  }
  Exit deliver(const std::function<std::string()>& json_of, const std::function<void(Report&)>& print,
               const Outcome& outcome = {}) const;
  const Recipient& recipient() const { return *recipient_; }

 private:
  const Command& command_;
  Schema schema_;
  std::function<Exit(const Question&)> answer_;
  const Recipient* recipient_ = nullptr;
  bool wants_json_ = false;
  std::string html_path_;
  std::uint64_t unused_seed_ = 0;
  std::optional<int> threads_;
};

// Throws InputError, with the nearest name.
const Command& find_command(std::span<const Command> commands, std::string_view name);

// Turns what `work` throws, but for Interrupted, into an exit status and one line for the recipient.
Exit reporting_errors(const Recipient& recipient, const std::function<Exit()>& work);

}  // namespace racktwin
