#include "racktwin/planner/trials.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/parallel.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/serving/analytic/steady.hpp"

namespace racktwin {
namespace {

// A closed loop is sized on runs of this length.
constexpr double kSizingWaves = 4;
constexpr double kSizingCompletions = 4000;
// A search can afford to be exact up to so many.
constexpr int kFewGpus = 16;
// A run costs as much as the requests that are under way in one replica, and the more they are, the more of
// its chance they average out.
constexpr double kManyUnderWay = 800;
constexpr double kCrowdUnderWay = 2500;
// Two seeds may agree by chance, so their runs are taken to wander by at least these shares.
constexpr double kLeastTokenWander = 0.003;
constexpr double kLeastFirstTokenWander = 0.02;
// Even eight may all miss the rare swells of a queue that swings.
constexpr double kLeastSwingingWander = 0.12;
// Those reach so much further than a log-normal tail.
constexpr double kSwingSkew = 1.3;
// What a request costs to simulate where prefixes are cached, against one where they are not.
constexpr double kCachedRequestCost = 2.5;
// A further seed falls within so many deviations 99 times in 100: Student's t of 7 degrees, times sqrt(1 +
// 1/8).
constexpr double kSafeDeviations = 3.2;
constexpr double kAmpleSeeds = 8;
// What a confirmation of sessions usually takes.
constexpr double kTokenMargin = 1.06;
constexpr double kFirstTokenMargin = 1.15;
constexpr double kSessionSurge = 1.2;
constexpr double kSurgeEighths = 4;
// Times the share of the prompts' tokens that was computed without it.
constexpr double kTippedMisses = 2;
// Among so many, an idle one is nearly always found. Fewer must be far idler for that.
constexpr int kManyWorkers = 8;
constexpr double kFewWorkersDiscount = 32;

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

double under_way(const Measurement& run, const Deployment& deployment) {
  return run.running_time / (run.duration + kNanosecond) / deployment.replicas;
}

// With the load's own. The fewest will do where they leave a margin for agreeing by chance.
struct Seeds {
  std::size_t fewest, most;
};

// Long prompts and bursts swing the queue for prefill, however many requests are decoding.
bool swings(const Workload& load) {
  return !load.concurrency && !load.has_turns() && (load.input.tail || load.burstiness != 1);
}

Seeds confirming_seeds(const Workload& load, double under_way) {
  if (load.recording || !load.has_chance()) return {1, 1};
  if (swings(load)) return {8, 16};
  if (under_way > kCrowdUnderWay || (load.concurrency && !load.has_turns())) return {2, 4};
  return under_way > kManyUnderWay || load.has_turns() ? Seeds{4, 4} : Seeds{8, 8};
}

// Of a miss that is log-normal over seeds.
double bad_seed(const std::vector<TrialVerdict>& seeds, double TrialVerdict::* miss, double deviations,
                double least_wander = 0) {
  const auto count = static_cast<double>(seeds.size());
  double sum = 0;
  double squares = 0;
  for (const TrialVerdict& seed : seeds) {
    // Far inside its target, a miss's wandering means nothing.
    const double value = std::log(std::max(seed.*miss, 0.25));
    sum += value;
    squares += value * value;
  }
  const double variance = std::max(0.0, squares - sum * sum / count) / std::max(1.0, count - 1);
  return std::exp(sum / count + deviations * std::max(least_wander, std::sqrt(variance)));
}

// Whether the rest of a trace, of which so many eighths have been played, could not make up for them even
// with no latency at all.
bool is_past_saving(const Histogram& times, const std::optional<Target>& target, double eighths) {
  if (!target || times.empty()) return false;
  if (!target->percentile) return times.mean() * (eighths / 8) > target->limit;
  const double late_share = (1 - *target->percentile / 100) * 8 / eighths;
  return late_share < 1 && times.quantile(1 - late_share) > target->limit;
}

// Whether the rest of a run could hardly meet the targets. `parts` are as Hopeless counts them.
bool is_hopeless(const Measurement& so_far, double parts, const Workload& load, const Targets& targets) {
  const double first_token = first_token_miss(so_far, targets);
  if (load.recording)
    return is_past_saving(so_far.ttft, targets.ttft, parts) ||
           is_past_saving(so_far.tpot, targets.tpot, parts) || first_token > 8 / parts;
  if (load.concurrency && !load.has_turns() && parts < kSizingWaves) return false;
  const double doubt = so_far.running_time > kCrowdUnderWay * so_far.duration ? 1.2 : 4;
  return first_token > 1 + doubt / parts || token_miss(so_far, targets) > 1.03 + 0.4 / parts;
}

// Whether half a run of sessions is well inside the targets, or a closed loop has shown its size.
bool has_seen_enough(const Measurement& so_far, double parts, const Workload& load, const Targets& targets) {
  if (load.has_turns())
    return parts >= 4 && target_ratio(so_far, targets) < 0.8 &&
           so_far.e2e.mean() < 1.05 * *load.likely_response;
  return load.concurrency && parts >= kSizingWaves && so_far.completed >= kSizingCompletions;
}

}  // namespace

Measurement Trials::measure(const PricedDeployment& priced, const Workload& load, const Hopeless& is_sure) {
  Measurement measured = serve(priced, load, counted_, {}, is_sure, targets_);
  ++count_;
  cost_ += measured.simulated * (measured.blocks > 0 ? kCachedRequestCost : 1);
  if (load.has_turns() || priced.deployment().gpus() > kFewGpus ||
      under_way(measured, priced.deployment()) > kManyUnderWay)
    are_cheap_ = false;
  return measured;
}

Trials::Remembered& Trials::remembered(const Deployment& deployment, const Workload& load) {
  const auto found = std::ranges::find_if(remembered_, [&](const Remembered& each) {
    return each.rate == load.rate && each.concurrency == load.concurrency && each.pace == load.pace &&
           each.deployment == deployment;
  });
  return found != remembered_.end()
             ? *found
             : remembered_.emplace_back(Remembered{deployment, load.rate, load.concurrency, load.pace});
}

Plan Trials::run(const Deployment& deployment, const Workload& load) {
  std::optional<Measurement>& whole = remembered(deployment, load).whole;
  if (!whole) whole = measure(PricedDeployment(service_, deployment, typical_lengths(load)), load);
  return {deployment, load, *whole};
}

// Requests beyond the model's context are left out: no deployment serves them.
TrialVerdict Trials::verdict_on(const Deployment& deployment, const Measurement& measured,
                                bool leaves_margin) const {
  const bool falls_behind = measured.overloaded || measured.unsent > 0 ||
                            measured.rejected[static_cast<std::size_t>(Rejection::beyond_cache)] > 0;
  const auto workers_of = [&](const PoolSettings& each) { return each.pool.workers * deployment.replicas; };
  // Requests that each have a worker leave little to chance.
  leaves_margin =
      leaves_margin && measured.running_time > workers_of(deployment.decoding()) * measured.duration;
  TrialVerdict verdict{
      .first_token_miss = first_token_miss(measured, targets_) * (leaves_margin ? kFirstTokenMargin : 1),
      .token_miss = token_miss(measured, targets_) * (leaves_margin ? kTokenMargin : 1),
      .completed = measured.per_second(measured.completed)};
  const double queues = std::max(verdict.first_token_miss, falls_behind ? kOverloadMiss : 0);
  verdict.holds = std::max(queues, verdict.token_miss) <= 1;
  verdict.decode_miss = verdict.token_miss;

  const PoolActivity& decode = measured.of(WorkerRole::decode);
  const double late_share =
      targets_.ttft && targets_.ttft->percentile ? 1 - *targets_.ttft->percentile / 100 : 0.2;
  if (!deployment.is_split() || decode.blocked_share() > 0.5) {
    verdict.decode_miss = std::max(verdict.decode_miss, queues);
  } else if (decode.blocked_share() < late_share / 4) {
    // A first token also waits for some of the decode pool's steps.
    const Seconds handoff = decode.busy() / std::max(1.0, decode.decode_only.count) *
                            service_.platform.engine.timing.handoff_steps;
    verdict.prefill_miss = verdict.first_token_miss - (targets_.ttft ? handoff / targets_.ttft->limit : 0);
  }
  const auto workers_each = [&](const PoolSettings& pool, Seconds occupied) {
    const int workers = workers_of(pool);
    return workers * measured.duration / (occupied + kNanosecond) /
           (workers < kManyWorkers ? kFewWorkersDiscount : 1);
  };
  verdict.prefill_workers_each = workers_each(deployment.entry(), measured.of(WorkerRole::prefill).busy());
  verdict.decode_workers_each = workers_each(deployment.decoding(), measured.running_time);
  return verdict;
}

TrialVerdict Trials::glance(const Deployment& deployment, const Workload& load) {
  return brief(deployment, load, glances_);
}

TrialVerdict Trials::brief(const Deployment& deployment, const Workload& load, Glances glances) {
  const bool is_wary = glances == Glances::wary;
  Workload tried = load.times(is_wary && load.rate && !load.concurrency ? kLuckyRate : 1);
  Remembered& known = remembered(deployment, tried);
  if (known.glanced) return *known.glanced;
  const bool is_whole = glances == Glances::whole || load.recording;
  const PricedDeployment priced(service_, deployment, typical_lengths(load));
  const Seconds closed_form =
      load.has_turns()
          ? likely_response(priced, tried, deployment.replicas * deployment.decoding().pool.workers)
          : Seconds();
  if (!is_whole && load.has_turns()) tried.likely_response = closed_form * response_ratio_;
  bool is_cut = false;
  const auto ends = [&](const Measurement& so_far, double parts) {
    return is_cut = is_hopeless(so_far, parts, load, targets_) ||
                    (!is_whole && has_seen_enough(so_far, parts, tried, is_wary ? targets_ : Targets()));
  };
  const Measurement measured = measure(priced, tried, ends);
  known.glanced = verdict_on(deployment, measured, is_wary && load.has_turns());
  if (known.glanced->holds && load.has_turns()) response_ratio_ = measured.e2e.mean() / closed_form;
  if (is_whole && !is_cut && !measured.unsettled) known.whole = measured;
  if (!known.glanced->holds && load.rate) failures_.emplace_back(deployment, *load.rate);
  return *known.glanced;
}

std::optional<PerSecond> Trials::failed_rate(const Deployment& deployment) const {
  std::optional<PerSecond> least;
  for (const auto& [failed, rate] : failures_) {
    if (failed == deployment) least = std::min(rate, least.value_or(rate));
  }
  return least;
}

TrialVerdict Trials::confirm(const Deployment& deployment, const Workload& load) {
  // A glance at sessions costs nearly as much as the whole run, which is needed anyway.
  const bool skips_glance = load.has_turns() && !load.rate && !remembered(deployment, load).glanced;
  const TrialVerdict wary = skips_glance ? verdict_on(deployment, run(deployment, load).measurement, true)
                                         : brief(deployment, load, Glances::wary);
  if (!wary.holds) return wary;
  std::optional<TrialVerdict>& verdict = remembered(deployment, load).confirmed;
  if (!verdict) verdict = on_other_seeds(deployment, load);
  return *verdict;
}

TrialVerdict Trials::on_other_seeds(const Deployment& deployment, const Workload& load) {
  const PricedDeployment priced(service_, deployment, typical_lengths(load));
  const Measurement own = run(deployment, load).measurement;
  const auto [fewest, most] = confirming_seeds(load, under_way(own, deployment));
  const double wander = swings(load) ? kLeastSwingingWander : kLeastFirstTokenWander;
  std::vector seeds = {verdict_on(deployment, own)};
  for (Random others(load.seed, "confirmation");;) {
    const auto failed = std::ranges::find(seeds, false, &TrialVerdict::holds);
    if (failed != seeds.end()) return *failed;
    // The margin grows to its whole as the seeds come in.
    const double deviations =
        kSafeDeviations *
        std::min(1.0, static_cast<double>(seeds.size()) / std::min(kAmpleSeeds, static_cast<double>(most)));
    const double token = bad_seed(seeds, &TrialVerdict::token_miss, deviations);
    const double first_token = targets_.ttft ? bad_seed(seeds, &TrialVerdict::first_token_miss,
                                                        deviations * (swings(load) ? kSwingSkew : 1))
                                             : 0;
    if (token > 1) return {.decode_miss = token};
    if (first_token > 1) return {.prefill_miss = seeds.front().prefill_miss > 0 ? first_token : 0};
    if (seeds.size() == 1 && load.has_turns() && tips_in_a_surge(priced, load, own))
      return {.prefill_miss = kOverloadMiss};
    if (seeds.size() == most) break;
    if (seeds.size() == fewest &&
        bad_seed(seeds, &TrialVerdict::token_miss, kSafeDeviations, kLeastTokenWander) <= 1 &&
        bad_seed(seeds, &TrialVerdict::first_token_miss, kSafeDeviations, wander) <= 1)
      break;

    // In pairs, whatever the threads, so that a failure costs little.
    std::vector<Workload> pair(seeds.size() == 1 ? 1 : 2, load);
    for (Workload& each : pair) {
      each.seed = others.bits();
      each.likely_response = own.e2e.mean();
    }
    const std::size_t first = seeds.size();
    seeds.resize(first + pair.size());
    parallel_for(pair.size(), [&](std::size_t at) {
      seeds[first + at] = verdict_on(deployment, measure(priced, pair[at]));
    });
  }
  return seeds.front();
}

// Once sessions outgrow their cache, misses can sustain themselves.
bool Trials::tips_in_a_surge(const PricedDeployment& priced, const Workload& load, const Measurement& usual) {
  Workload surge = load.times(kSessionSurge);
  surge.likely_response = usual.e2e.mean();
  const auto tips = [&](const Measurement& run) {
    return 1 - run.hit_ratio() > kTippedMisses * (1 - usual.hit_ratio());
  };
  return tips(measure(priced, surge, [&](const Measurement& run, double parts) {
    return tips(run) || parts >= kSurgeEighths;
  }));
}

}  // namespace racktwin
