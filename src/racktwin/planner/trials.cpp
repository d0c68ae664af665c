#include "racktwin/planner/trials.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/parallel.hpp"
#include "racktwin/core/random.hpp"

namespace racktwin {
namespace {

// A closed loop is sized on runs of this length.
constexpr double kSizingWaves = 4;
constexpr double kSizingCompletions = 4000;
// A run of so many requests, or a settled closed loop, has averaged out most of its chance. It is costly, so
// it is confirmed on two seeds, and taken to wander by at least these shares.
constexpr double kLongRun = 30'000;
constexpr double kLeastTokenWander = 0.003;
constexpr double kLeastFirstTokenWander = 0.02;
// What a request costs to simulate where prefixes are cached, against one where they are not.
constexpr double kCachedRequestCost = 5;
// A further seed falls within so many deviations 99 times in 100: Student's t of 7 degrees, times sqrt(1 +
// 1/8).
constexpr double kSafeDeviations = 3.2;
// The rate of a sample of 4,000 arrivals is within this of the true one 19 times in 20.
constexpr double kLuckyRate = 1.03;
constexpr double kLuckyLongRate = 1.02;
constexpr int kConfirmingSeeds = 8;
constexpr int kSessionSeeds = 4;
// What a confirmation of sessions usually takes.
constexpr double kTokenMargin = 1.06;
constexpr double kFirstTokenMargin = 1.15;
constexpr double kSessionSurge = 1.2;
// Times the share of the prompts' tokens that was computed without it.
constexpr double kTippedMisses = 2;
// What an overload counts as, since how far it goes does not show.
constexpr double kOverloadMiss = 1.2;

// Without a TTFT target, a load is carried if it does not pile up.
double first_token_miss(const Measurement& measured, const Targets& targets) {
  if (targets.ttft) return target_ratio(measured, {.ttft = targets.ttft});
  return measured.waiting_time / (0.25 * measured.running_time + measured.completed * kSecond + kNanosecond);
}

double token_miss(const Measurement& measured, const Targets& targets) {
  return target_ratio(measured, {.tpot = targets.tpot});
}

double misses_of(const Measurement& run) {
  return 1 - run.hit_ratio();
}

// Of a ratio that is log-normal over seeds.
double bad_seed(const std::vector<Measurement>& runs, double deviations, double least_wander,
                const auto& ratio_of) {
  const auto count = static_cast<double>(runs.size());
  double sum = 0;
  double squares = 0;
  for (const Measurement& run : runs) {
    // Far inside its target, a ratio's wandering means nothing.
    const double value = std::log(std::max(ratio_of(run), 0.25));
    sum += value;
    squares += value * value;
  }
  const double variance = std::max(0.0, squares - sum * sum / count) / std::max(1.0, count - 1);
  return std::exp(sum / count + deviations * std::max(least_wander, std::sqrt(variance)));
}

}  // namespace

Measurement Trials::measure(const PricedDeployment& priced, const Workload& load,
                            const Hopeless& is_hopeless) {
  Measurement measured = serve(priced, load, targets_, {}, is_hopeless);

  ++count_;
  requests_ += measured.simulated * (measured.blocks > 0 ? kCachedRequestCost : 1);
  return measured;
}

Plan Trials::run(const Deployment& deployment, const Workload& load) {
  return {deployment, load, measure(PricedDeployment(service_, deployment, typical_lengths(load)), load, {})};
}

// Requests beyond the model's context are left out: no deployment serves them.
TrialVerdict Trials::verdict_on(const PricedDeployment& priced, const Measurement& measured,
                                bool is_wary) const {
  const bool falls_behind = measured.overloaded || measured.unsent > 0 ||
                            measured.rejected[static_cast<std::size_t>(Rejection::beyond_cache)] > 0;
  const double first_token = first_token_miss(measured, targets_) * (is_wary ? kFirstTokenMargin : 1);
  const double queues = std::max(first_token, falls_behind ? kOverloadMiss : 0);
  TrialVerdict verdict{.decode_miss = token_miss(measured, targets_) * (is_wary ? kTokenMargin : 1),
                       .completed = measured.per_second(measured.completed),
                       .is_long = measured.simulated > kLongRun};
  verdict.strain = first_token + verdict.decode_miss;
  verdict.holds = std::max(queues, verdict.decode_miss) <= 1;

  const PoolActivity& decode = measured.of(WorkerRole::decode);
  const double full =
      1 - decode.blocked[static_cast<std::size_t>(Blocked::nothing)] / (decode.busy() + kNanosecond);
  const double late_share =
      targets_.ttft && targets_.ttft->percentile ? 1 - *targets_.ttft->percentile / 100 : 0.2;
  if (!priced.deployment().is_split() || full > 0.5) {
    verdict.decode_miss = std::max(verdict.decode_miss, queues);
  } else if (full < late_share / 4) {
    // A first token also waits for some of the decode pool's steps.
    const Seconds step = decode.busy() / std::max(1.0, decode.decode_only.count);
    verdict.prefill_miss =
        first_token -
        (targets_.ttft ? priced.decode().timing().handoff_steps * step / targets_.ttft->limit : 0);
  }
  return verdict;
}

Trials::Remembered& Trials::remembered(const Deployment& deployment, const Workload& load) {
  const auto found = std::ranges::find_if(remembered_, [&](const Remembered& each) {
    return each.rate == load.rate && each.deployment == deployment;
  });
  return found != remembered_.end() ? *found : remembered_.emplace_back(Remembered{deployment, load.rate});
}

TrialVerdict Trials::glance(const Deployment& deployment, const Workload& load) {
  std::optional<TrialVerdict>& verdict = remembered(deployment, load).glanced;
  if (verdict) return *verdict;
  const PricedDeployment priced(service_, deployment, typical_lengths(load));
  const auto is_plain = [&](const Measurement& so_far, double parts) {
    if (load.concurrency && !load.has_turns())
      return parts >= kSizingWaves && so_far.completed >= kSizingCompletions;
    if (load.has_turns() && glances_ == Glances::rough && parts >= 4) return true;
    // The rest of a trace may be much easier than its start.
    if (load.recording)
      return std::max(first_token_miss(so_far, targets_), token_miss(so_far, targets_)) > 8 / parts;
    return first_token_miss(so_far, targets_) > 1 + 4 / parts ||
           token_miss(so_far, targets_) > 1.1 + 0.5 / parts;
  };
  Workload hinted = load;
  hinted.likely_response = last_response_;
  const Measurement measured = measure(priced, hinted, is_plain);
  verdict = verdict_on(priced, measured, glances_ == Glances::wary);
  if (verdict->holds) last_response_ = measured.e2e.mean();
  return *verdict;
}

bool Trials::confirms(const Deployment& deployment, const Workload& load) {
  if (load.recording) return true;
  const bool is_long = load.concurrency || load.has_turns() || glance(deployment, load).is_long;
  std::optional<bool>& holds = remembered(deployment, load).confirmed;
  if (!holds)
    holds =
        holds_on_other_seeds(PricedDeployment(service_, deployment, typical_lengths(load)), load, is_long);
  return *holds;
}

bool Trials::holds_on_other_seeds(const PricedDeployment& priced, const Workload& load, bool is_long) {
  std::vector<std::uint64_t> seeds(
      !load.has_chance() ? 1 : (load.has_turns() ? kSessionSeeds : (is_long ? 2 : kConfirmingSeeds)));
  has_tipped_ = false;
  Random others(load.seed, "confirmation");
  for (std::uint64_t& seed : seeds) seed = others.bits();
  // A closed loop's glance was cut short, and that of sessions had a hint, so its own seed is run again.
  if (load.concurrency || load.has_turns()) seeds.front() = load.seed;
  const double wander = is_long && load.has_chance() ? 1 : 0;

  // In pairs, whatever the threads, so that a failure costs little.
  std::vector<Measurement> runs;
  while (runs.size() < seeds.size()) {
    const std::size_t first = runs.size();
    runs.resize(std::min(first + 2, seeds.size()));
    parallel_for(runs.size() - first, [&](std::size_t at) {
      Workload seeded = load;
      seeded.seed = seeds[first + at];
      if (seeded.seed != load.seed) seeded.likely_response = last_response_;
      runs[first + at] = measure(priced, seeded, {});
    });
    // The margin grows to its whole as the seeds come in.
    const double deviations =
        kSafeDeviations * static_cast<double>(runs.size()) / static_cast<double>(seeds.size());
    const auto is_safe = [&](auto miss, double least_wander) {
      return bad_seed(runs, deviations, wander * least_wander,
                      [&](const Measurement& run) { return miss(run, targets_); }) <= 1;
    };
    if (!std::ranges::all_of(runs, [&](const Measurement& run) { return verdict_on(priced, run).holds; }) ||
        !is_safe(token_miss, kLeastTokenWander) ||
        (targets_.ttft && !is_safe(first_token_miss, kLeastFirstTokenWander)))
      return false;
  }
  // Once sessions outgrow their cache, misses can sustain themselves. So a surge must not tip them over.
  if (load.has_turns()) {
    Workload surge = load.times(kSessionSurge);
    surge.likely_response = runs.front().e2e.mean();
    const auto tips = [&](const Measurement& run, double /*parts*/) {
      return misses_of(run) > kTippedMisses * misses_of(runs.front());
    };
    has_tipped_ = tips(measure(priced, surge, tips), 0);
    if (has_tipped_) return false;
  }
  if (load.concurrency) return true;
  const Measurement pressed = measure(priced, load.times(is_long ? kLuckyLongRate : kLuckyRate), {});
  return is_long ? verdict_on(priced, pressed).holds : !pressed.overloaded;
}

int furthest(int most, const std::function<bool(int)>& passes) {
  int good = 0;
  int bad = most + 1;
  // The answer is usually near, so the steps start small.
  for (int step = 1; bad - good > 1; step = std::min(2 * step, most)) {
    const int next = bad > most ? std::min(good + step, most) : std::midpoint(good, bad);
    (passes(next) ? good : bad) = next;
  }
  return good;
}

}  // namespace racktwin
