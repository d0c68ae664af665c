#include "racktwin/serving/analytic/traffic.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/serving/cache/prefix_cache.hpp"
#include "racktwin/workload/recording.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin {
namespace {

double answered_share(const Sessions& sessions) {
  double answered = 0;
  double reused = 1;
  std::array<int, 2> last_input{};  // of the session, and of its sub-agent
  for (const Turn& turn : sessions.turns()) {
    const int before = std::exchange(last_input[turn.is_subagent ? 1 : 0], turn.input);
    reused += turn.reused;
    if (!turn.opens) answered += std::max(0, turn.reused - before);
  }
  return answered / reused;
}

// A request is found decoding in proportion to its answer, and on average half way through.
double mean_written(const Workload& load) {
  constexpr int kSlices = 200;
  if (load.has_turns()) return typical_lengths(load).output / 2.0;
  double sum = 0;
  double squares = 0;
  for (int slice = 0; slice < kSlices; ++slice) {
    const double answer = load.output.quantile((slice + 0.5) / kSlices);
    sum += answer;
    squares += answer * answer;
  }
  return squares / (2 * sum);
}

// That share of the prompts have no more tokens to compute than this, if the prefix cache never loses a
// block.
int new_tokens_at(const Workload& load, double share) {
  if (!load.sessions)
    return static_cast<int>(load.input.quantile(share) + load.visual.tokens) - load.prefix_tokens;
  std::vector<double> tokens;
  for (const Turn& turn : load.sessions->turns()) tokens.push_back(turn.input - turn.reused);
  return static_cast<int>(quantile(tokens, share));
}

Traffic of_load(const Workload& load, std::optional<double> percentile) {
  Traffic traffic{
      .typical = typical_lengths(load),
      .longest = longest_lengths(load),
      .cached = load.sessions ? load.sessions->means().reused : load.prefix_tokens,
      .shared = load.prefix_tokens,
      .pause = load.mean_pause(),
      .clients = load.concurrency,
      .is_bunched = load.concurrency && !load.rate && load.output.is_fixed() && !load.has_turns()};
  traffic.cached = std::min(traffic.cached, traffic.typical.input - 1);
  traffic.tail_input = std::max(
      1, percentile ? new_tokens_at(load, *percentile / 100) : traffic.typical.input - traffic.cached);
  traffic.sessions = load.sessions;
  if (load.sessions) traffic.answered = answered_share(*load.sessions);
  if (load.rate) traffic.rate = *load.rate * load.mean_turns();
  return traffic;
}

Traffic of_trace(std::span<const Arrival> trace, double pace, int max_context,
                 std::optional<double> percentile) {
  Traffic traffic;
  PrefixCache endless;
  endless.set_sizes({.token = 1}, std::numeric_limits<std::int64_t>::max());
  Seconds last;
  std::vector<double> new_tokens;
  double inputs = 0;
  double outputs = 0;
  double all_new = 0;
  for (const Arrival& arrival : trace) {
    if (arrival.input + arrival.output > max_context) continue;
    const double hit = endless.match(arrival).tokens;
    endless.keep(arrival, arrival.output - 1);
    last = std::max(last, arrival.time);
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
  traffic.span = std::max(last / pace, kMillisecond);
  traffic.rate = count / *traffic.span;
  return traffic;
}

}  // namespace

Traffic Traffic::in_cache(double tokens, PerSecond requests) const {
  if (!sessions) return *this;
  const std::vector<Sessions::Retention>& ages = sessions->retention();
  const auto above = std::partition_point(ages.begin() + 1, ages.end() - 1,
                                          [&](const auto& age) { return age.held * requests < tokens; });
  const Sessions::Retention& below = *(above - 1);
  const double between =
      std::clamp((tokens - below.held * requests) / ((above->held - below.held) * requests), 0.0, 1.0);
  Traffic seen = *this;
  seen.cached =
      std::min(static_cast<int>(std::lerp(below.reused, above->reused, between)), typical.input - 1);
  const double fresh = typical.input - seen.cached;
  seen.depth =
      static_cast<int>(std::max(0.0, std::lerp(below.pairs, above->pairs, between) / fresh - fresh / 2));
  return seen;
}

Traffic Traffic::without_answers() const {
  Traffic seen = *this;
  seen.cached -= static_cast<int>(cached * answered);
  return seen;
}

Traffic traffic_of(const Workload& load, const Targets& targets, int max_context) {
  const std::optional<double> percentile = targets.ttft.value_or(Target()).percentile;
  Traffic traffic = load.recording ? of_trace(load.recording->held(), load.pace, max_context, percentile)
                                   : of_load(load, percentile);
  traffic.visual = load.mean_visual();
  traffic.written = load.recording ? traffic.typical.output / 2.0 : mean_written(load);
  return traffic;
}

}  // namespace racktwin
