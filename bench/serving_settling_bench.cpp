// Holds the default answer for seeded closed loops against long runs of the same loops.
// Usage: serving_settling_bench [CASES [SEED]]
#include <charconv>
#include <chrono>
#include <cstring>

#include "../tests/serving/closed_loop_cases.hpp"

namespace {

using racktwin::testing::LoopErrors;

struct Outcome {
  std::string command;
  LoopErrors errors;
  double milliseconds = 0;  // of the default answer
};

Outcome outcome_of(const racktwin::testing::LoopCase& loop) {
  const auto start = std::chrono::steady_clock::now();
  racktwin::testing::run(loop.service, loop.deployment, loop.load);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return {command_of(loop), errors_of(loop), time.count()};
}

void report(const std::vector<Outcome>& outcomes, const char* name, double LoopErrors::* kind) {
  const auto error = [&](const Outcome& outcome) { return outcome.errors.*kind; };
  const double allowed = racktwin::testing::kAllowedErrors.*kind;
  const Outcome worst = std::ranges::max(outcomes, {}, error);
  fmt::print("{}: {} of {} within {:.0f}%; the worst is {:.1f}%\n  {}\n", name,
             std::ranges::count_if(outcomes, [&](const Outcome& each) { return error(each) <= allowed; }),
             outcomes.size(), 100 * allowed, 100 * error(worst), worst.command);
}

}  // namespace

int main(int count, char** arguments) {
  const auto argument = [&](int at, unsigned value) {
    if (at < count) std::from_chars(arguments[at], arguments[at] + std::strlen(arguments[at]), value);
    return value;
  };
  racktwin::Random random(argument(2, 0), "closed loops");
  std::vector<Outcome> outcomes(std::max(1U, argument(1, 150)));
  std::ranges::generate(outcomes, [&] { return outcome_of(racktwin::testing::random_loop(random, 1024)); });
  report(outcomes, "Output against the long run", &LoopErrors::output);
  report(outcomes, "Mean TTFT against the long run", &LoopErrors::ttft);
  report(outcomes, "Little's law", &LoopErrors::little);
  report(outcomes, "Output over five seeds", &LoopErrors::seeds);
  std::ranges::sort(outcomes, {}, &Outcome::milliseconds);
  fmt::print("The default takes {:.0f} ms at the median, and {:.0f} ms at most\n  {}\n",
             outcomes[outcomes.size() / 2].milliseconds, outcomes.back().milliseconds,
             outcomes.back().command);
}
