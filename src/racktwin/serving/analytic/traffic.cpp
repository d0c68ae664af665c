#include "racktwin/serving/analytic/traffic.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

Traffic of_load(const Workload& load, std::optional<double> percentile) {
  const double later_turns = 1 - 1.0 / load.turns.count;
  const double first_turn_new = load.input.mean() - load.prefix_tokens;
  const double mean_new =
      std::lerp(first_turn_new, load.turns.added.mean() + load.output.mean(), later_turns);
  Traffic traffic{
      .typical = typical_lengths(load),
      .longest = longest_lengths(load),
      .shared = load.prefix_tokens,
      .pause = load.turns.delay * later_turns,
      .clients = load.concurrency,
      .is_bunched = !load.rate && load.output.is_fixed() && load.turns.delay * later_turns == Seconds()};
  traffic.cached =
      std::clamp(traffic.typical.input - static_cast<int>(mean_new), 0, traffic.typical.input - 1);
  const double tail_new = percentile && load.turns.count == 1
                              ? load.input.quantile(*percentile / 100) - load.prefix_tokens
                              : mean_new;
  traffic.tail_input = std::max(1, static_cast<int>(tail_new));
  if (load.rate) traffic.rate = *load.rate * load.turns.count;

  return traffic;
}

Traffic of_trace(std::span<const Arrival> trace, double pace, int max_context,
                 std::optional<double> percentile) {
  Traffic traffic;
  std::unordered_set<std::uint64_t> seen;
  std::vector<double> new_tokens;
  double inputs = 0;
  double outputs = 0;
  double all_new = 0;
  for (const Arrival& arrival : trace) {
    if (arrival.input + arrival.output > max_context) continue;
    double hit = 0;
    for (const std::uint64_t key : arrival.blocks) hit += seen.insert(key).second ? 0 : arrival.block_tokens;
    all_new += new_tokens.emplace_back(std::max(1.0, arrival.input - hit));
    inputs += arrival.input;
    outputs += arrival.output;
    if (arrival.input + arrival.output > traffic.longest.input + traffic.longest.output) {
      traffic.longest = {arrival.input, arrival.output};
    }
  }
  if (new_tokens.empty()) {
    throw InputError(
        "every request of the trace passes the model's limit of {} tokens; raise it with --max-model-len",
        show_count(max_context));
  }
  const auto count = static_cast<double>(new_tokens.size());
  const auto mean = [&](double sum) { return static_cast<int>(std::ceil(sum / count)); };
  traffic.typical = {mean(inputs), mean(outputs)};
  traffic.cached = traffic.typical.input - mean(all_new);
  traffic.tail_input = percentile ? static_cast<int>(quantile(new_tokens, *percentile / 100)) : mean(all_new);
  traffic.span = std::max(trace.back().time / pace, kMillisecond);
  traffic.rate = count / *traffic.span;
  return traffic;
}

}  // namespace

Traffic traffic_of(const Workload& load, const Targets& targets, int max_context) {
  const std::optional<double> percentile = targets.ttft ? targets.ttft->percentile : std::nullopt;
  return load.recording ? of_trace(load.recording->held(), load.pace, max_context, percentile)
                        : of_load(load, percentile);
}

}  // namespace racktwin
