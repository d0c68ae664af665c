#include "cli/invoke.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/racktwin.hpp"

namespace racktwin::v1 {

std::string_view version() {
  return RACKTWIN_VERSION;
}

Answer ask(std::string_view command, const std::vector<Option>& options,
           const std::function<bool()>& stop_wanted) try {
  std::vector<cli::Option> given;
  given.reserve(options.size());
  for (const Option& option : options) given.push_back({option.name, {option.value}});
  const InterruptScope scope(stop_wanted ? &stop_wanted : nullptr);
  cli::Reply reply = cli::invoke(command, given);
  Answer answer{static_cast<Status>(reply.status), std::move(reply.json), std::move(reply.text),
                std::move(reply.warnings)};
  if (answer.status != Status::answered && !answer.warnings.empty()) {
    answer.error = std::move(answer.warnings.back());
    answer.warnings.pop_back();
  }
  return answer;
} catch (const Interrupted& stop) {
  return {.status = Status::interrupted, .error = stop.what()};
}

}  // namespace racktwin::v1
