#include "program.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/racktwin.hpp"

namespace racktwin::v1 {

std::string_view version() {
  return RACKTWIN_VERSION;
}

Answer ask(std::string_view command, const std::vector<Option>& options,
           const std::function<bool()>& stop_wanted) try {
  std::vector<Given> given;
  given.reserve(options.size());
  for (const Option& option : options) given.push_back({option.name, option.value});
  const InterruptScope scope(stop_wanted ? &stop_wanted : nullptr);
  Answer answer;
  const Recipient recipient{[&](const std::string& text) { answer.text += unstyled(text); },
                            [&](std::string_view line) { answer.warnings.emplace_back(line); }, &answer.json};
  answer.status = static_cast<Status>(reporting_errors(
      recipient, [&] { return Question(find_command(all_commands(), command)).ask(given, recipient); }));
  if (answer.status != Status::answered && !answer.warnings.empty()) {
    answer.error = std::move(answer.warnings.back());
    answer.warnings.pop_back();
  }
  return answer;
} catch (const Interrupted& stop) {
  return {.status = Status::interrupted, .error = stop.what()};
}

}  // namespace racktwin::v1
