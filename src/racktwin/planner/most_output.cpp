// Branch and bound: candidates are simulated in order of the most that they could deliver, until none that is
// left could beat the best one so far. A run is given up as soon as it is plain that it will not.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <utility>

#include "racktwin/core/parallel.hpp"
#include "racktwin/planner/ranking.hpp"
#include "racktwin/planner/search.hpp"

namespace racktwin {
namespace {

// Simulated together. It is fixed so that the result does not depend on the number of threads.
constexpr std::size_t kWave = 8;
// An aggregated worker's closed forms are rougher for how a request's time divides than for its sum.
constexpr double kAggregatedTtftOptimism = 1.5;
constexpr double kAggregatedTpotOptimism = 1.2;
// Clients that start together come back in bunches, which leaves a decode pool's batch below its limit at
// times.
constexpr double kSplitTpotOptimism = 1.1;
constexpr int kFrontierLevels = 12;
constexpr int kFrontierTries = 3;
constexpr std::size_t kNearestTries = 16;

// How far the closed forms are from the targets: at most 1 within them.
double expected_ratio(const Candidate& candidate, const Targets& targets, bool has_tpot) {
  // A low percentile may lie below the mean.
  const auto ratio = [](double mean, const Target& target) {
    return mean * (target.percentile.value_or(100) <= 50 ? 0.7 : 1) / target.limit.value();
  };
  return std::max(targets.ttft ? ratio(candidate.ttft_s, *targets.ttft) : 0,
                  targets.tpot && has_tpot ? ratio(candidate.tpot_s, *targets.tpot) : 0);
}

// The margins are how far a run was seen to move after so many waves.
bool cannot_win(const Measurement& so_far, double waves, const Targets& targets, PerSecond to_beat) {
  constexpr double kLeastCompletions = 200;
  const auto is_missed = [&](const Targets& one, const std::optional<Target>& target, double margin) {
    return target && target_ratio(so_far, one) > 1.02 + (target->percentile ? 3 : margin) / waves;
  };
  return so_far.completed >= kLeastCompletions &&
         (so_far.per_second(so_far.output_tokens) * (1.01 + 0.4 / waves) < to_beat ||
          is_missed({.ttft = targets.ttft}, targets.ttft, 1.5) ||
          is_missed({.tpot = targets.tpot}, targets.tpot, 0.5));
}

class MostOutput {
 public:
  MostOutput(const Service& service, const PlanQuestion& question)
      : question_(question), trials_(service, question.targets), space_(service, question) {}

  SearchResult run() {
    SearchResult result;
    question_.progress(0.1);
    result.exhaustive = find_best();
    result.evaluated = evaluated_;
    question_.progress(0.7);
    const Targets first_token_only{.ttft = question_.targets.ttft};
    sweep_frontier(first_token_only);
    if (best(question_.targets) == nullptr) approach_targets();
    if (best(first_token_only) == nullptr) sweep_frontier({});
    const Targets frontier_targets = best(first_token_only) != nullptr ? first_token_only : Targets();

    std::vector<Plan> eligible;
    for (const auto& [key, plan] : plans_) {
      if (target_ratio(plan.measurement, frontier_targets) <= 1) eligible.push_back(plan);
    }
    result.frontier =
        thinned(pareto_frontier(std::move(eligible), [](const Plan& plan) { return plan.output().value(); }));
    result.simulated = trials_.count();
    if (const Plan* found = best(question_.targets)) {
      result.best = *found;
    } else if (!plans_.empty()) {
      result.nearest = nearest();
    }
    return result;
  }

 private:
  double expected(const Candidate& candidate, const Targets& targets) const {
    return expected_ratio(candidate, targets, space_.traffic().typical.output > 1);
  }

  double output_bound(const Candidate& candidate) const {
    return candidate.requests_per_s * candidate.optimism * space_.traffic().typical.output;
  }

  Ranking ranked_by(const Merit& merit) {
    const Screening screening = space_.screen(merit);
    evaluated_ = screening.evaluated;
    Ranking ranking(space_, merit);
    for (const Scored& leader : screening.leaders) ranking.add_family(leader);
    return ranking;
  }

  // Keeps the plans that run to their end. Returns how far each is from `targets`.
  std::vector<double> simulate(const std::vector<Candidate>& wave, const Targets& targets = {},
                               PerSecond to_beat = {}) {
    std::vector<std::size_t> order;
    for (std::size_t at = 0; at < wave.size(); ++at) {
      if (!plans_.contains(wave[at].key())) order.push_back(at);
    }
    // The longest start first, so that the threads finish together.
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t at) { return wave[at].clients; });
    std::vector<std::pair<Plan, bool>> outcomes(wave.size());
    std::atomic<std::size_t> started = 0;
    parallel_for(order.size(), [&](std::size_t) {
      const std::size_t at = order[started++];
      const auto gives_up = [&](const Measurement& so_far, double waves) {
        return outcomes[at].second = cannot_win(so_far, waves, targets, to_beat);
      };
      const Plan plan = space_.plan_of(wave[at], space_.seated_copies(wave[at]));
      outcomes[at].first = trials_.run(plan.deployment, plan.load, gives_up);
    });
    std::vector<double> misses;
    misses.reserve(wave.size());
    for (std::size_t at = 0; at < wave.size(); ++at) {
      auto& [plan, gave_up] = outcomes[at];
      const Plan& kept = gave_up ? plan : plans_.try_emplace(wave[at].key(), std::move(plan)).first->second;
      misses.push_back(target_ratio(kept.measurement, targets));
    }
    return misses;
  }

  const Plan* best(const Targets& targets) const {
    const auto rank = [](const Plan& plan) { return std::pair(plan.output(), -plan.deployment.gpus()); };
    const Plan* found = nullptr;
    for (const auto& [key, plan] : plans_) {
      if (target_ratio(plan.measurement, targets) <= 1 && (found == nullptr || rank(plan) > rank(*found)))
        found = &plan;
    }
    return found;
  }

  // Where queueing that the closed forms miss keeps failing the candidates, they are held to ever more
  // headroom.
  bool find_best() {
    const Targets& targets = question_.targets;
    const auto ratio = [&](const Candidate& candidate) {
      const bool is_aggregated = candidate.prefill_workers == 0;
      const double ttft_slack = is_aggregated ? kAggregatedTtftOptimism : candidate.optimism;
      const double tpot_slack =
          candidate.optimism * (is_aggregated ? kAggregatedTpotOptimism : kSplitTpotOptimism);
      return std::max(expected(candidate, {.ttft = targets.ttft}) / ttft_slack,
                      expected(candidate, {.tpot = targets.tpot}) / tpot_slack);
    };
    double allowed = 1;
    Ranking ranking = ranked_by([&](const Candidate& candidate) {
      return ratio(candidate) <= allowed ? std::optional(Score{output_bound(candidate)}) : std::nullopt;
    });
    while (true) {
      const Plan* leader = best(targets);
      const double to_beat = leader != nullptr ? leader->output().value() : 0;
      std::vector<Candidate> wave;
      while (wave.size() < kWave) {
        const std::optional<Candidate> next = ranking.next();
        if (!next || output_bound(*next) < to_beat) break;
        if (ratio(*next) <= allowed && is_seatable(*next, to_beat)) wave.push_back(*next);
      }
      if (wave.empty()) return allowed == 1;
      if (trials_.effort() > 1 && leader != nullptr) return false;
      simulate(wave, targets, PerSecond(to_beat));
      if (trials_.effort() > 0.5 && best(targets) == nullptr) allowed *= 0.85;
      question_.progress(0.1 + 0.6 * std::min(1.0, trials_.effort()));
    }
  }

  bool is_seatable(const Candidate& candidate, double to_beat) const {
    const int copies = space_.seated_copies(candidate);
    return copies > 0 && output_bound(candidate) * copies / candidate.copies >= to_beat;
  }

  // The candidates that are expected to meet the targets, by promise, at each of a ladder of speeds.
  std::vector<Ranking> ladder(const Targets& targets) const {
    const Merit promise = [this, targets](const Candidate& candidate) {
      return expected(candidate, targets) <= 1 ? std::optional(Score{candidate.requests_per_s})
                                               : std::nullopt;
    };
    const std::vector<Scored> leaders = space_.screen(promise).leaders;
    if (leaders.empty()) return {};
    const auto tpot = [](const Scored& leader) { return leader.candidate.tpot_s; };
    const double fastest = tpot(std::ranges::min(leaders, {}, tpot)) * 1.02;
    const double span =
        std::max(1.0001, tpot(std::ranges::max(leaders, &Scored::is_worse_than)) * 1.001 / fastest);
    std::vector<Ranking> levels(kFrontierLevels, Ranking(space_, promise));
    for (const Scored& leader : leaders) {
      const double level =
          std::ceil(std::log(tpot(leader) / fastest) / std::log(span) * (kFrontierLevels - 1));
      if (level < kFrontierLevels) levels[static_cast<std::size_t>(std::max(level, 0.0))].add_family(leader);
    }
    return levels;
  }

  // For each speed, the most promising candidate; after a miss, one with more headroom.
  void sweep_frontier(const Targets& targets) {
    std::vector<Ranking> levels = ladder(targets);
    std::map<std::size_t, double> allowed;  // for the levels that have no plan yet
    for (std::size_t level = 0; level < levels.size(); ++level) allowed[level] = 1;
    for (int attempt = 0; attempt < kFrontierTries; ++attempt) {
      std::vector<Candidate> wave;
      std::vector<std::size_t> tried;
      for (const auto& [level, most] : std::exchange(allowed, {})) {
        while (const std::optional<Candidate> next = levels[level].next()) {
          if (expected(*next, targets) > most || space_.seated_copies(*next) < next->copies) continue;
          wave.push_back(*next);
          tried.push_back(level);
          break;
        }
      }
      const std::vector<double> misses = simulate(wave, targets);
      for (std::size_t at = 0; at < wave.size(); ++at) {
        if (misses[at] > 1) allowed[tried[at]] = expected(wave[at], targets) / (1.05 * misses[at]);
      }
    }
  }

  // The candidates that come nearest, and among those that are about as near, the ones that deliver most.
  void approach_targets() {
    Ranking ranking = ranked_by([&](const Candidate& candidate) {
      return Score{-std::ceil(50 * std::log(std::max(expected(candidate, question_.targets), 1e-9))),
                   output_bound(candidate)};
    });
    std::vector<Candidate> wave;
    for (std::size_t seen = 0; seen < 16 * kNearestTries && wave.size() < kNearestTries; ++seen) {
      const std::optional<Candidate> next = ranking.next();
      if (next && is_seatable(*next, 0)) wave.push_back(*next);
    }
    simulate(wave);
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

  const PlanQuestion& question_;
  Trials trials_;
  CandidateSpace space_;
  std::int64_t evaluated_ = 0;
  std::map<Candidate::Key, Plan> plans_;
};

}  // namespace

SearchResult search_most_output(const Service& service, const PlanQuestion& question) {
  return MostOutput(service, question).run();
}

}  // namespace racktwin
