// Closed forms shortlist the kinds of worker and give each pool a first size. Simulation then grows the pool
// that is at fault until the targets hold, and shrinks each as far as they still do. It cuts a closed
// loop short, so the winner is then run until it settles, and grown if need be.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "racktwin/core/parallel.hpp"
#include "racktwin/placement/placement.hpp"
#include "racktwin/planner/search.hpp"
#include "racktwin/planner/workers.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kSizedTogether = 4;
constexpr int kMostGrowths = 12;
// A closed loop is sized on runs of this length.
constexpr double kSizingWaves = 4;
constexpr double kSizingCompletions = 4000;
// A deployment beyond this is made of replicas, and one of them is simulated.
constexpr int kLargestReplica = 576;

struct Shortlist {
  std::size_t prefill, decode, aggregated;
  int precision;       // pools are sized to within one part in this
  bool wants_nearest;  // where no kind of worker can meet the targets
};
constexpr Shortlist kForTheBest{4, 3, 5, 100, true};
constexpr Shortlist kForTheFrontier{1, 1, 1, 20, false};
constexpr double kFrontierSpeedups[] = {0.5, 1.4, 2, 3};

// A pool as the closed forms size it, and the request rate that it must then carry.
struct SizedPool {
  PoolSettings settings;
  PerSecond rate;
  double miss = 0;  // above 1 where even a lone request misses a target

  auto rank() const { return std::pair(std::max(miss, 1.0), settings.pool.gpus()); }
};

int workers_for(double exact, const Layout& layout) {
  return static_cast<int>(std::clamp(std::ceil(exact), 1.0, 0.5 * kMostGpus / layout.gpus()));
}

// What came of sizing one deployment.
struct Sizing {
  std::optional<Plan> passed;
  std::optional<Plan> nearest;
};

bool has_enough_to_size(const Measurement& so_far, double waves) {
  return waves >= kSizingWaves && so_far.completed >= kSizingCompletions;
}

class Cheapest {
 public:
  Cheapest(const Service& service, const PlanQuestion& question)
      : service_(service),
        question_(question),
        trials_(service, question.targets),
        kinds_(worker_kinds(service, question)) {}

  SearchResult run() {
    result_.exhaustive = false;
    const Sizing found = cheapest(question_.targets, kForTheBest, 0.8);
    result_.best = found.passed;
    if (found.passed) {
      add_frontier(*found.passed);
    } else {
      result_.nearest = found.nearest;
    }
    result_.simulated = trials_.count();
    return std::move(result_);
  }

 private:
  // Past its effort, the search settles for what it has.
  void add_frontier(const Plan& found) {
    std::vector plans = {found};
    for (const double speedup : kFrontierSpeedups) {
      if (trials_.effort() > 1) break;
      const Targets other{question_.targets.ttft, Target{found.token_time() / speedup}};
      if (auto plan = cheapest(other, kForTheFrontier, 0).passed) plans.push_back(std::move(*plan));
    }
    for (Plan& plan : plans) {
      if (miss(plan.measurement, question_.targets) <= 1 &&
          cost(plan.deployment) < cost(result_.best->deployment))
        result_.best = plan;
    }
    result_.frontier =
        pareto_frontier(std::move(plans), [](const Plan& plan) { return -plan.deployment.gpus(); });
  }

  std::pair<int, int> cost(const Deployment& deployment) const {
    return {billed_gpus(service_.platform.system, question_.billing, deployment.gpus()), deployment.gpus()};
  }

  SizedPool size_decode(const DecodeCurve& curve, const Targets& targets) {
    std::optional<SizedPool> best;
    for (const DecodePoint& point : curve.points) {
      ++result_.evaluated;
      const Traffic& traffic = kinds_.traffic;
      const Seconds cycle = point.batch / point.requests + traffic.pause;
      const PerSecond rate = std::min(traffic.rate.value_or(PerSecond(1e30)),
                                      traffic.clients ? *traffic.clients / cycle : PerSecond(1e30));
      SizedPool sized{curve.settings, rate,
                      std::max(targets.tpot ? point.tpot / targets.tpot->limit : 0,
                               targets.ttft ? point.ttft / targets.ttft->limit : 0)};
      sized.settings.pool.workers = workers_for(rate / point.requests, curve.settings.pool.layout);
      if (!best || sized.rank() < best->rank()) best = sized;
    }
    best->settings.max_batch = question_.limits.decode_max_batch.value_or(curve.points.back().batch);
    return *best;
  }

  // The mean wait for c servers at load u, with random arrivals and fixed service S, is about
  // S u^(sqrt(2(c+1)) - 1) / (2c(1 - u))   (Sakasegawa, 1977).
  SizedPool size_prefill(const PrefillCurve& curve, PerSecond rate, const Targets& targets) {
    SizedPool sized{curve.settings, rate,
                    targets.ttft ? (curve.overhead + curve.tail_latency) / targets.ttft->limit : 0};
    const Layout& layout = curve.settings.pool.layout;
    int& workers = sized.settings.pool.workers = workers_for(rate / curve.capacity() / 0.98, layout);
    for (int growth = 0; targets.ttft && growth < 4 * kMostGrowths && sized.miss < 1; ++growth) {
      ++result_.evaluated;
      const double load = std::min(0.99, rate / curve.capacity() / workers);
      const Seconds wait =
          std::pow(load, std::sqrt(2.0 * (workers + 1)) - 1) / (2 * workers * (1 - load)) / curve.capacity();
      if (curve.ttft_at(rate / workers) + wait <= targets.ttft->limit) break;
      workers = workers_for(workers * 1.03, layout);
    }
    return sized;
  }

  static void keep_best(std::vector<SizedPool>& pools, std::size_t count) {
    std::ranges::stable_sort(pools, {}, &SizedPool::rank);
    std::vector<SizedPool> kept;
    for (const SizedPool& pool : pools) {
      const auto is_same = [&](const SizedPool& other) {
        return other.settings.pool.layout == pool.settings.pool.layout;
      };
      if (kept.size() < count && std::ranges::none_of(kept, is_same)) kept.push_back(pool);
    }
    pools = std::move(kept);
  }

  std::vector<Deployment> shortlist(const Targets& targets, Shortlist counts) {
    std::vector<SizedPool> decodes;
    std::vector<SizedPool> aggregated;
    for (const DecodeCurve& curve : kinds_.decode)
      (curve.is_aggregated() ? aggregated : decodes).push_back(size_decode(curve, targets));
    for (std::vector<SizedPool>* pools : {&decodes, &aggregated}) {
      if (!counts.wants_nearest) std::erase_if(*pools, [](const SizedPool& pool) { return pool.miss > 1; });
    }
    keep_best(decodes, counts.decode);
    keep_best(aggregated, counts.aggregated);
    std::vector<Deployment> deployments;
    deployments.reserve(aggregated.size());
    for (const SizedPool& pool : aggregated) deployments.push_back(Deployment::aggregated(pool.settings));
    for (const SizedPool& decode : decodes) {
      std::vector<SizedPool> prefills;
      prefills.reserve(kinds_.prefill.size());
      for (const PrefillCurve& curve : kinds_.prefill)
        prefills.push_back(size_prefill(curve, decode.rate, targets));
      keep_best(prefills, counts.prefill);
      for (const SizedPool& prefill : prefills)
        deployments.push_back(Deployment::split(prefill.settings, decode.settings));
    }
    std::ranges::stable_sort(deployments, {}, &Deployment::gpus);
    for (Deployment& deployment : deployments) {
      if (question_.load.recording || question_.load.requests) continue;
      deployment.replicas = divide_up(
          deployment.gpus(), std::max(kLargestReplica, 4 * deployment.decoding().pool.layout.gpus()));
      for (int* workers : pool_sizes(deployment)) *workers = divide_up(*workers, deployment.replicas);
    }
    return deployments;
  }

  static std::vector<int*> pool_sizes(Deployment& deployment) {
    std::vector sizes = {&deployment.decoding().pool.workers};
    if (deployment.is_split()) sizes.push_back(&deployment.entry().pool.workers);
    return sizes;
  }

  bool fits(const Deployment& deployment) const {
    if (deployment.gpus() > question_.budget()) return false;
    return question_.usable.empty() ||
           copies_that_fit(deployment.shapes(), question_.usable,
                           service_.platform.system.gpus_per_domain()) >= deployment.replicas;
  }

  // A load is carried if it does not pile up. Without a TTFT target that is judged by the time spent in
  // queues.
  static double miss(const Measurement& measured, const Targets& targets) {
    const double queueing =
        measured.waiting_time / (0.25 * measured.running_time + measured.completed * kSecond + kNanosecond);
    const bool loses_requests =
        measured.overloaded || measured.rejected[static_cast<std::size_t>(Rejection::beyond_cache)] > 0;
    return std::max({target_ratio(measured, targets), targets.ttft ? 0 : queueing, loses_requests ? 1.2 : 0});
  }

  static bool is_decode_at_fault(const Plan& plan, const Targets& targets) {
    if (!plan.deployment.is_split() || target_ratio(plan.measurement, {.tpot = targets.tpot}) > 1)
      return true;
    const PoolActivity& decode = plan.measurement.of(WorkerRole::decode);
    const double full =
        1 - decode.blocked[static_cast<std::size_t>(Blocked::nothing)] / (decode.busy() + kNanosecond);
    return full > (targets.ttft && targets.ttft->percentile ? 1 - *targets.ttft->percentile / 100 : 0.2);
  }

  bool passes(const Deployment& deployment, const Targets& targets, const Hopeless& is_cut, Sizing& sizing) {
    Plan plan = trials_.run(deployment, question_.load, is_cut);
    const bool passed = miss(plan.measurement, targets) <= 1;
    (passed ? sizing.passed : sizing.nearest) = std::move(plan);
    return passed;
  }

  // Until the targets hold. Growth stops at `ceiling` GPUs, where it can no longer be the cheapest.
  Sizing grow(Deployment deployment, const Targets& targets, int ceiling, const Hopeless& is_cut) {
    Sizing sizing;
    std::optional<Plan> nearest;
    int in_vain = 0;
    for (int growth = 0; !passes(deployment, targets, is_cut, sizing); ++growth) {
      const double missed = miss(sizing.nearest->measurement, targets);
      const bool gains = !nearest || missed < 0.99 * miss(nearest->measurement, targets);
      int& workers = is_decode_at_fault(*sizing.nearest, targets) ? deployment.decoding().pool.workers
                                                                  : deployment.entry().pool.workers;
      if (gains) nearest = sizing.nearest;
      // More workers cannot help where a lone request is too slow. They do cure an overload in the end.
      in_vain = gains || sizing.nearest->measurement.overloaded ? 0 : in_vain + 1;
      const bool is_worth_growing = deployment.gpus() < ceiling && in_vain < 2;
      const int before = workers;
      workers = static_cast<int>(
          std::ceil(workers * std::clamp(std::sqrt(missed), gains ? 1.03 : 1.3, growth == 0 ? 1.25 : 2.0)));
      while (workers > before && !fits(deployment)) workers = std::midpoint(before, workers);
      if (growth == kMostGrowths || workers == before || !is_worth_growing) break;
    }
    sizing.nearest = std::move(nearest);
    return sizing;
  }

  Sizing size(Deployment deployment, const Targets& targets, int ceiling, int precision) {
    while (!fits(deployment)) {
      if (!shrink_to_budget(deployment)) return {};
    }
    Sizing sizing = grow(deployment, targets, ceiling, has_enough_to_size);
    if (!sizing.passed) return sizing;
    deployment = sizing.passed->deployment;
    for (int* workers : pool_sizes(deployment)) {
      int fails = 0;
      int works = *workers;
      // The first size is usually near the least, so the steps down start small.
      for (int step = std::max(1, works / precision); works - fails > std::max(1, works / precision);
           step *= 2) {
        *workers = std::max(works - step, std::midpoint(fails, works));
        (passes(deployment, targets, has_enough_to_size, sizing) ? works : fails) = *workers;
      }
      *workers = works;
    }
    return sizing;
  }

  bool shrink_to_budget(Deployment& deployment) const {
    if (deployment.replicas > 1) {
      deployment.replicas =
          std::clamp(question_.budget() / deployment.gpus_per_replica(), 1, deployment.replicas - 1);
      return true;
    }
    int* largest = std::ranges::max(pool_sizes(deployment), {}, [](const int* workers) { return *workers; });
    *largest -= std::max(1, *largest / 16);
    return *largest > 0;
  }

  Sizing cheapest(const Targets& targets, Shortlist counts, double progress) {
    const std::vector<Deployment> deployments = shortlist(targets, counts);
    const auto rank = [&](const Plan& plan) {
      return std::pair(cost(plan.deployment), miss(plan.measurement, targets));
    };
    Sizing best;
    for (std::size_t first = 0; first < deployments.size() && (trials_.effort() < 1 || !best.passed);
         first += kSizedTogether) {
      const int ceiling = best.passed ? best.passed->deployment.gpus() : kMostGpus;
      std::vector<Sizing> wave(std::min(kSizedTogether, deployments.size() - first));
      parallel_for(wave.size(), [&](std::size_t at) {
        // The closed forms are optimistic, so one that starts level with the best will not end below it.
        if (deployments[first + at].gpus() < ceiling)
          wave[at] = size(deployments[first + at], targets, ceiling, counts.precision);
      });
      for (Sizing& each : wave) {
        if (each.passed && (!best.passed || rank(*each.passed) < rank(*best.passed)))
          best.passed = std::move(each.passed);
        if (each.nearest && (!best.nearest || rank(*each.nearest).second < rank(*best.nearest).second))
          best.nearest = std::move(each.nearest);
      }
      if (progress > 0)
        question_.progress(progress * static_cast<double>(first + wave.size()) /
                           static_cast<double>(deployments.size()));
    }
    const std::optional<Plan>& found = best.passed ? best.passed : best.nearest;
    if (!found || !found->measurement.unsettled) return best;
    return grow(found->deployment, targets, best.passed ? kMostGpus : 0, {});
  }

  const Service& service_;
  const PlanQuestion& question_;
  Trials trials_;
  WorkerKinds kinds_;
  SearchResult result_;
};

}  // namespace

SearchResult search_cheapest(const Service& service, const PlanQuestion& question) {
  return Cheapest(service, question).run();
}

}  // namespace racktwin
