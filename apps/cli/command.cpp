#include "cli/command.hpp"

#include <algorithm>

#include "cli/terminal.hpp"
#include "racktwin/core/error.hpp"

namespace racktwin::cli {

void Common::deliver(const std::function<std::string()>& json_of,
                     const std::function<void()>& print_report) const {
  if (kept_json != nullptr) *kept_json = json_of();
  if (json) {
    print(json_of());
  } else {
    print_report();
  }
  if (html.is_wanted()) html.write(json_of());
}

void Common::refuse(std::string_view reason, std::initializer_list<std::string_view> flags) const {
  const auto found = std::ranges::find_first_of(given, flags);
  if (found != given.end()) throw InputError("{} {}; leave it out", *found, reason);
}

void Common::refuse_both(std::string_view flag, std::string_view other) const {
  if (std::ranges::find(given, other) != given.end())
    refuse(fmt::format("sets the same as {}", other), {flag});
}

void Common::allow_only(std::string_view mode, std::initializer_list<std::string_view> flags) const {
  for (const std::string& flag : given) {
    const bool is_common = flag == "--json" || flag == "--threads";
    if (is_common || flag == mode || std::ranges::find(flags, flag) != flags.end()) continue;
    throw InputError("{} has no effect with {}; leave it out", flag, mode);
  }
}

}  // namespace racktwin::cli
