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
// A settled closed loop has averaged out most of its chance, and is costly.
constexpr int kClosedLoopSeeds = 2;
// A further seed falls within so many deviations 99 times in 100: Student's t of 7 degrees, times sqrt(1 +
// 1/8).
constexpr double kSafeDeviations = 3.2;
// The rate of a sample of 4,000 arrivals is within this of the true one 19 times in 20.
constexpr double kLuckyRate = 1.03;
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

// Of a ratio that is log-normal over seeds.
double bad_seed(const std::vector<Measurement>& runs, double deviations, const auto& ratio_of) {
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
  return std::exp(sum / count + deviations * std::sqrt(variance));
}

}  // namespace

Measurement Trials::measure(const PricedDeployment& priced, const Workload& load,
                            const Hopeless& is_hopeless) {
  Measurement measured = serve(priced, load, targets_, {}, is_hopeless);

  ++count_;
  requests_ += measured.simulated;
  return measured;
}

Plan Trials::run(const Deployment& deployment, const Workload& load) {
  return {deployment, load, measure(PricedDeployment(service_, deployment, typical_lengths(load)), load, {})};
}

// Requests beyond the model's context are left out: no deployment serves them.
TrialVerdict Trials::verdict_on(const PricedDeployment& priced, const Measurement& measured) const {
  const bool falls_behind = measured.overloaded || measured.unsent > 0 ||
                            measured.rejected[static_cast<std::size_t>(Rejection::beyond_cache)] > 0;
  const double first_token = first_token_miss(measured, targets_);
  const double queues = std::max(first_token, falls_behind ? kOverloadMiss : 0);
  TrialVerdict verdict{.decode_miss = token_miss(measured, targets_),
                       .completed = measured.per_second(measured.completed)};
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
    if (load.concurrency) return parts >= kSizingWaves && so_far.completed >= kSizingCompletions;
    return first_token_miss(so_far, targets_) > 1 + 4 / parts ||
           token_miss(so_far, targets_) > 1.1 + 0.5 / parts;
  };
  return verdict.emplace(verdict_on(priced, measure(priced, load, is_plain)));
}

bool Trials::confirms(const Deployment& deployment, const Workload& load) {
  std::optional<bool>& holds = remembered(deployment, load).confirmed;
  if (!holds)
    holds = holds_on_other_seeds(PricedDeployment(service_, deployment, typical_lengths(load)), load);
  return *holds;
}

bool Trials::holds_on_other_seeds(const PricedDeployment& priced, const Workload& load) {
  const bool is_open = load.rate && !load.concurrency;
  // A closed loop's glance was cut short, so its own seed is run again.
  std::vector<std::uint64_t> seeds(load.concurrency ? 1 : 0, load.seed);
  Random others(load.seed, "confirmation");
  for (int at = 0;
       !load.recording && load.has_chance() && at < (is_open ? kConfirmingSeeds : kClosedLoopSeeds); ++at)
    seeds.push_back(others.bits());

  // In pairs, whatever the threads, so that a failure costs little.
  std::vector<Measurement> runs;
  while (runs.size() < seeds.size()) {
    const std::size_t first = runs.size();
    runs.resize(std::min(first + 2, seeds.size()));
    parallel_for(runs.size() - first, [&](std::size_t at) {
      Workload seeded = load;
      seeded.seed = seeds[first + at];
      runs[first + at] = measure(priced, seeded, {});
    });
    // The margin grows to its whole as the seeds come in.
    const double deviations =
        kSafeDeviations * static_cast<double>(runs.size()) / static_cast<double>(seeds.size());
    const auto is_safe = [&](auto miss) {
      return bad_seed(runs, deviations, [&](const Measurement& run) { return miss(run, targets_); }) <= 1;
    };
    if (!std::ranges::all_of(runs, [&](const Measurement& run) { return verdict_on(priced, run).holds; }) ||
        !is_safe(token_miss) || (targets_.ttft && !is_safe(first_token_miss)))
      return false;
  }
  return !is_open || !measure(priced, load.times(kLuckyRate), {}).overloaded;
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
