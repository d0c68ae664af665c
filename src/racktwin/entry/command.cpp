#include "racktwin/entry/command.hpp"

#include <filesystem>

#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/pages/pages.hpp"

namespace racktwin {
namespace {

// `validate --html a.csv b.csv` must not cost the user a.csv.
bool holds_other_data(const std::string& path) {
  std::error_code ignored;
  const std::string name = lower_case(path);
  if (name.ends_with(".html") || name.ends_with(".htm")) return false;
  if (!std::filesystem::is_regular_file(path, ignored) || std::filesystem::is_empty(path, ignored))
    return false;
  return !read_text_file(path).starts_with("<!doctype html>");
}

// Refuses, before any work is done, a report that could not be written.
std::string parse_page_path(const std::string& path) {
  if (!pages::are_built()) throw InputError("{}", pages::kMissing);
  if (path.empty() || path.starts_with('-') || is_folder(path))
    throw InputError("{} is not a file's name; give one such as report.html", quote(path));
  if (holds_other_data(path))
    throw InputError("{} exists and is not a report; give a name such as report.html", quote(path));
  // A draft of a new file is removed unused. One of a pipe or a link would already disturb it.
  if (!is_file(path)) FileDraft{path};
  return path;
}

}  // namespace

Question::Question(const Command& command) : command_(command), answer_(command.declare(schema_)) {
  schema_.group("Options");
  schema_.accept_config();
  schema_.group("Output");
  schema_.toggle("--json", "Print one JSON object", wants_json_);
  if (command.has_page)
    schema_.add("--html", "FILE", "Also write a report with charts, as one file", html_path_,
                parse_page_path);
  if (schema_.find("--seed") == nullptr) schema_.seed(unused_seed_);
  schema_.count("--threads", "Threads to use (default: all cores); results do not depend on it", threads_, 1,
                1024);
}

Exit Question::ask(const std::vector<Given>& options, const Recipient& recipient) {
  recipient_ = &recipient;
  schema_.read(options);
  Exit status = Exit::answered;
  with_threads(threads_, [&] { status = answer_(*this); });
  return status;
}

Exit Question::deliver(const std::function<std::string()>& json_of, const std::function<void(Report&)>& print,
                       const Outcome& outcome) const {
  const bool gives_json = wants_json_ || recipient_->json != nullptr;
  const std::string json = gives_json || !html_path_.empty() ? json_of() : "";
  if (recipient_->json != nullptr) *recipient_->json = json;
  Report report;
  if (!wants_json_) print(report);
  recipient_->print(wants_json_ ? json : report.text());
  if (!html_path_.empty()) {
    Arguments asked = schema_.given_arguments({"--config", "--html", "--json", "--threads"});
    asked.emplace(asked.begin(), command_.name);
    write_file(html_path_, pages::render(command_.name, json, shell_command(asked)));
  }
  if (gives_json) std::ranges::for_each(outcome.losses, recipient_->warn);
  std::ranges::for_each(outcome.warnings, recipient_->warn);
  return outcome.is_no ? Exit::answer_is_no : Exit::answered;
}

const Command& find_command(std::span<const Command> commands, std::string_view name) {
  std::vector<std::string> names;
  for (const Command& command : commands) names.emplace_back(command.name);
  return commands[find_name("command", name, names)];
}

Exit reporting_errors(const Recipient& recipient, const std::function<Exit()>& work) {
  const auto report = [&](Exit status, std::string message) {
    std::ranges::replace(message, '\n', ' ');
    recipient.warn(message);
    return status;
  };
  try {
    return work();
  } catch (const Interrupted&) {
    throw;
  } catch (const InputError& error) {
    return report(Exit::bad_input, error.what());
  } catch (const Infeasible& error) {
    return report(Exit::answer_is_no, error.what());
  } catch (const std::bad_alloc&) {
    return report(Exit::bad_input, "out of memory; ask a smaller question, or run it with more memory");
  } catch (const std::exception& error) {
    return report(Exit::our_bug, fmt::format("internal error, please report it: {}", error.what()));
  }
}

}  // namespace racktwin
