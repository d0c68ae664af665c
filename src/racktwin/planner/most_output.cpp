// Branch and bound: candidates are simulated in order of the most that they could deliver, until none that is
// left could beat the best one so far.
#include <algorithm>
#include <cmath>
#include <map>

#include "racktwin/core/parallel.hpp"
#include "racktwin/planner/candidates.hpp"
#include "racktwin/planner/search.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {
namespace {

// Simulated together. It is fixed so that the result does not depend on the number of threads.
constexpr std::size_t kWave = 8;
// Effort is counted in clients simulated. Past this much, the search for the best stops being exhaustive.
constexpr double kMostEffort = 2e6;
constexpr double kLeastEffortOfOne = 1000;
constexpr double kAggregatedTtftLatitude = 1.5;
constexpr int kFrontierLevels = 12;
constexpr int kFrontierTries = 3;
constexpr std::size_t kNearestTries = 16;

using Index = std::uint32_t;

// How far the closed forms are from the targets: at most 1 within them.
double expected_ratio(const Candidate& candidate, const Targets& targets, bool has_tpot) {
  // A low percentile may lie below the mean.
  const auto ratio = [](double mean, const Target& target) {
    return mean * (target.percentile.value_or(100) <= 50 ? 0.7 : 1) / target.limit.value();
  };
  return std::max(targets.ttft ? ratio(candidate.ttft_s, *targets.ttft) : 0,
                  targets.tpot && has_tpot ? ratio(candidate.tpot_s, *targets.tpot) : 0);
}

class MostOutput {
 public:
  MostOutput(const Service& service, const PlanQuestion& question)
      : service_(service), question_(question), space_(service, question), all_(space_.all()) {}

  SearchResult run() {
    SearchResult result{.evaluated = std::ssize(all_)};
    question_.progress(0.1);
    result.exhaustive = find_best();
    question_.progress(0.7);
    const Targets first_token_only{.ttft = question_.targets.ttft};
    sweep_frontier(first_token_only);
    if (best(question_.targets) == nullptr) approach_targets();
    if (best(first_token_only) == nullptr) sweep_frontier({});
    const Targets frontier_targets = best(first_token_only) != nullptr ? first_token_only : Targets();

    std::vector<Plan> eligible;
    for (const auto& [index, plan] : plans_) {
      if (target_ratio(plan.measurement, frontier_targets) <= 1) eligible.push_back(plan);
    }
    result.frontier =
        thinned(pareto_frontier(std::move(eligible), [](const Plan& plan) { return plan.output().value(); }));
    result.simulated = static_cast<int>(plans_.size());
    if (const Plan* found = best(question_.targets)) {
      result.best = *found;
    } else if (!plans_.empty()) {
      result.nearest = nearest();
    }
    return result;
  }

 private:
  double expected(Index index, const Targets& targets) const {
    return expected_ratio(all_[index], targets, space_.traffic().typical.output > 1);
  }

  double output_bound(Index index) const {
    return all_[index].requests_per_s * all_[index].latitude * space_.traffic().typical.output;
  }

  template <typename Keep>
  std::vector<Index> select(Keep keep) const {
    std::vector<Index> kept;
    for (Index index = 0; index < all_.size(); ++index) {
      if (keep(index)) kept.push_back(index);
    }
    return kept;
  }

  // Returns the effort.
  double simulate(std::vector<Index> wave) {
    std::erase_if(wave, [&](Index index) { return plans_.contains(index); });
    std::vector<std::optional<Plan>> plans(wave.size());
    parallel_for(wave.size(), [&](std::size_t at) {
      const int copies = space_.seated_copies(all_[wave[at]]);
      if (copies == 0) return;
      Plan plan = space_.plan_of(all_[wave[at]], copies);
      plan.measurement =
          serve(Fleet(service_, plan.deployment, typical_lengths(plan.load)), plan.load, question_.targets);
      plans[at] = std::move(plan);
    });
    double effort = 0;
    for (std::size_t at = 0; at < wave.size(); ++at) {
      if (!plans[at]) continue;
      const Load& load = plans[at]->load;
      const int alike = load.turns.count == 1 && !load.requests ? all_[wave[at]].copies : 1;
      effort +=
          std::max(kLeastEffortOfOne, 1.0 * *load.concurrency / alike * load.turns.count * load.turns.count);
      plans_.emplace(wave[at], std::move(*plans[at]));
    }
    return effort;
  }

  const Plan* best(const Targets& targets) const {
    const auto rank = [](const Plan& plan) { return std::pair(plan.output(), -plan.deployment.gpus()); };
    const Plan* found = nullptr;
    for (const auto& [index, plan] : plans_) {
      if (target_ratio(plan.measurement, targets) <= 1 && (found == nullptr || rank(plan) > rank(*found)))
        found = &plan;
    }
    return found;
  }

  // Where queueing that the closed forms miss keeps failing the candidates, they are held to ever more
  // headroom.
  bool find_best() {
    const Targets& targets = question_.targets;
    // The closed form for an aggregated worker's first token is rougher than the rest.
    const auto ratio = [&](Index index) {
      const double slack = all_[index].prefill_workers == 0 ? kAggregatedTtftLatitude : all_[index].latitude;
      return std::max(expected(index, {.ttft = targets.ttft}) / slack,
                      expected(index, {.tpot = targets.tpot}) / all_[index].latitude);
    };
    std::vector<Index> heap = select([&](Index index) { return ratio(index) <= 1; });
    const auto lower = [&](Index a, Index b) {
      return std::pair(output_bound(a), b) < std::pair(output_bound(b), a);
    };
    std::ranges::make_heap(heap, lower);
    double effort = 0;
    double allowed = 1;
    while (true) {
      const Plan* leader = best(targets);
      const double to_beat = leader != nullptr ? leader->output().value() : 0;
      std::vector<Index> wave;
      while (wave.size() < kWave && !heap.empty() && output_bound(heap.front()) >= to_beat) {
        std::ranges::pop_heap(heap, lower);
        if (ratio(heap.back()) <= allowed && is_seatable(heap.back(), to_beat)) wave.push_back(heap.back());
        heap.pop_back();
      }
      if (wave.empty()) return allowed == 1;
      if (effort > kMostEffort && leader != nullptr) return false;
      effort += simulate(std::move(wave));
      if (effort > kMostEffort / 2 && best(targets) == nullptr) allowed *= 0.85;
      question_.progress(0.1 + 0.6 * std::min(1.0, effort / kMostEffort));
    }
  }

  bool is_seatable(Index index, double to_beat) const {
    const int copies = space_.seated_copies(all_[index]);
    return copies > 0 && output_bound(index) * copies / all_[index].copies >= to_beat;
  }

  // For each of a ladder of speeds, the most promising candidate; after a miss, one with more headroom.
  void sweep_frontier(const Targets& targets) {
    const std::vector<Index> eligible = select([&](Index index) { return expected(index, targets) <= 1; });
    if (eligible.empty()) return;
    const auto promise = [&](Index index) { return all_[index].requests_per_s; };
    const auto tpot = [&](Index index) { return all_[index].tpot_s; };
    const double fastest = tpot(std::ranges::min(eligible, {}, tpot)) * 1.02;
    const double span = std::max(1.0001, tpot(std::ranges::max(eligible, {}, promise)) * 1.001 / fastest);
    std::vector<double> allowed(kFrontierLevels, 1);
    for (int attempt = 0; attempt < kFrontierTries; ++attempt) {
      std::map<int, Index> chosen;
      for (const Index index : eligible) {
        const int level = std::max(0, static_cast<int>(std::ceil(std::log(tpot(index) / fastest) /
                                                                 std::log(span) * (kFrontierLevels - 1))));
        if (level >= kFrontierLevels || expected(index, targets) > allowed[level]) continue;
        const auto rival = chosen.find(level);
        if (rival != chosen.end() && promise(index) <= promise(rival->second)) continue;
        if (space_.seated_copies(all_[index]) == all_[index].copies) chosen[level] = index;
      }
      std::vector<Index> wave;
      wave.reserve(chosen.size());
      for (const auto& [level, index] : chosen) wave.push_back(index);
      simulate(wave);
      for (const auto& [level, index] : chosen) {
        const double miss = target_ratio(plans_.at(index).measurement, targets);
        allowed[level] = miss <= 1 ? -1 : expected(index, targets) / (1.05 * miss);
      }
    }
  }

  // The candidates that come nearest, and among those that are about as near, the ones that deliver most.
  void approach_targets() {
    std::vector<Index> order = select([](Index) { return true; });
    const auto distance = [&](Index index) {
      return std::pair(std::ceil(50 * std::log(std::max(expected(index, question_.targets), 1e-9))),
                       -output_bound(index));
    };
    const auto tries = static_cast<std::ptrdiff_t>(std::min(16 * kNearestTries, order.size()));
    std::ranges::partial_sort(order, order.begin() + tries, {}, distance);
    order.resize(tries);
    std::erase_if(order, [&](Index index) { return !is_seatable(index, 0); });
    order.resize(std::min(kNearestTries, order.size()));
    simulate(std::move(order));
  }

  const Plan& nearest() const {
    const auto ratio = [&](const auto& entry) {
      return target_ratio(entry.second.measurement, question_.targets);
    };
    const double least = ratio(*std::ranges::min_element(plans_, {}, ratio));
    const auto merit = [&](const auto& entry) {
      return ratio(entry) <= least * 1.01 ? entry.second.output() : PerSecond();
    };
    return std::ranges::max_element(plans_, {}, merit)->second;
  }

  // The search leaves a crowd of plans around the best; a reader needs them a tenth apart.
  std::vector<Plan> thinned(std::vector<Plan> frontier) const {
    const Plan* leader = best(question_.targets);
    const auto is_close = [](const Plan& a, const Plan& b) {
      return std::abs(std::log(a.token_time() / b.token_time())) < 0.1;
    };
    std::vector<Plan> kept;
    for (Plan& plan : frontier) {
      const bool leads = leader != nullptr && plan.deployment == leader->deployment;
      const bool crowds =
          (leader != nullptr && is_close(plan, *leader)) || (!kept.empty() && is_close(plan, kept.back()));
      if (leads || !crowds) kept.push_back(std::move(plan));
    }
    return kept;
  }

  const Service& service_;
  const PlanQuestion& question_;
  CandidateSpace space_;
  const std::vector<Candidate>& all_;
  std::map<Index, Plan> plans_;
};

}  // namespace

SearchResult search_most_output(const Service& service, const PlanQuestion& question) {
  return MostOutput(service, question).run();
}

}  // namespace racktwin
