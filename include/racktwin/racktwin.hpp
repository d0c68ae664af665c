#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Asks any command of racktwin, inside the caller's process.
#pragma GCC visibility push(default)
namespace racktwin::v1 {

// Such as "0.1.0".
std::string_view version();

// The command line's exit statuses.
enum class Status { answered = 0, internal_error = 1, bad_input = 2, answer_is_no = 3, interrupted = 130 };

// A flag without its dashes, or an argument by its name in --help: {"ttft", "2s"}, {"model", "deepseek-r1"}.
// A switch takes "true". A repeatable flag is given once for each value.
struct Option {
  std::string name;
  std::string value;
};

struct Answer {
  Status status = Status::answered;
  // What --json prints. Empty if the command stopped before it had a result.
  std::string json;
  // The readable report.
  std::string text;
  std::vector<std::string> warnings;
  // Why the status is not `answered`.
  std::string error;
};

// Safe from several threads at once. `stop_wanted` is called often and from any thread; once it gives true
// the work is abandoned.
Answer ask(std::string_view command, const std::vector<Option>& options = {},
           const std::function<bool()>& stop_wanted = {});

}  // namespace racktwin::v1
#pragma GCC visibility pop

namespace racktwin {
using namespace v1;
}
