#include "racktwin/calibration/engine_layers.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "racktwin/calibration/least_squares.hpp"
#include "racktwin/core/parallel.hpp"

namespace racktwin {
namespace {

// Errors well above these count by their size and not its square, so outliers do not steer the fit.
constexpr Metrics kOutlierScale = {0.03, 0.08, 0.04, 0.04, 0.05, 0.1, 0.1};
// A run responds to a coefficient if the coefficient's whole range would move a metric by this much.
constexpr double kLeastResponse = 0.01;
// Slopes are not trusted to take a time below this share of what was simulated.
constexpr double kLeastShare = 0.2;
constexpr int kMostIterations = 30;
constexpr double kLeastGain = 2e-4;

using Vector = std::vector<double>;

struct FreeFactor {
  std::size_t layer;
  std::size_t coefficient;
};

// The cost and its Gauss-Newton system, in the logarithms of the factors.
struct Linearised {
  explicit Linearised(std::size_t count) : descent(count), curvature(count * count) {}

  double cost = 0;
  Vector descent;
  Vector curvature;
};

bool responds(const FitRun& run, std::size_t coefficient) {
  const double range = kEngineCoefficients[coefficient].most - kEngineCoefficients[coefficient].least;
  return std::ranges::any_of(kMetrics, [&](Metric metric) {
    return run.measured->measured[metric] > 0 &&
           std::abs(run.response.slopes[coefficient][metric]) * range > kLeastResponse;
  });
}

class Solver {
 public:
  Solver(const LayerProblem& problem, const std::function<bool(std::size_t)>& included)
      : problem_(problem), runs_by_profile_(problem.profiles.size()) {
    for (std::size_t at = 0; at < problem.runs.size(); ++at) {
      const FitRun& run = problem.runs[at];
      if (included(at) && run.weight > 0 && !run.response.slopes.empty())
        runs_by_profile_[run.profile].push_back(&run);
    }
    for (std::size_t layer = 0; layer < problem.layers.size(); ++layer) {
      for (std::size_t coefficient = 0; coefficient < count_; ++coefficient) {
        if (is_supported({layer, coefficient})) free_.push_back({layer, coefficient});
      }
    }
  }

  LayerFactors solve() const {
    Vector logs(free_.size());
    Linearised here = linearise(logs);
    double reach = 1;
    for (int iteration = 0; iteration < kMostIterations && !free_.empty(); ++iteration) {
      Vector moved = solve_symmetric(here.curvature, here.descent);
      for (std::size_t at = 0; at < moved.size(); ++at) moved[at] = logs[at] + reach * moved[at];
      Linearised there = linearise(moved);
      const double gain = here.cost - there.cost;
      reach = gain > 0 ? std::min(1.0, 2 * reach) : reach / 3;
      if (gain <= 0) continue;
      logs = std::move(moved);
      here = std::move(there);
      if (gain < kLeastGain * here.cost) break;
    }
    return factors_of(logs);
  }

 private:
  bool is_in(std::size_t profile, std::size_t layer) const {
    return std::ranges::count(problem_.profiles[profile].layers, layer) > 0;
  }

  double spread_of(FreeFactor factor) const {
    const auto first_host = std::ranges::find(kEngineCoefficients, &EngineTiming::host_step_us,
                                              &Coefficient<EngineTiming>::member);
    const Layer& layer = problem_.layers[factor.layer];
    if (std::ranges::count(layer.known, kEngineCoefficients[factor.coefficient].member) > 0)
      return layer.known_spread;
    return std::cmp_less(factor.coefficient, first_host - kEngineCoefficients.begin()) ? layer.spread
                                                                                       : layer.host_spread;
  }

  bool is_supported(FreeFactor factor) const {
    const Layer& layer = problem_.layers[factor.layer];
    const auto member = kEngineCoefficients[factor.coefficient].member;
    const bool is_of_phase =
        member == &EngineTiming::prefill_attention_ratio || member == &EngineTiming::decode_attention_ratio;
    if (is_of_phase && !layer.splits_attention) return false;
    int runs = 0;
    std::set<std::string_view> models;
    for (std::size_t profile = 0; profile < runs_by_profile_.size(); ++profile) {
      if (!is_in(profile, factor.layer)) continue;
      for (const FitRun* run : runs_by_profile_[profile]) {
        if (!responds(*run, factor.coefficient)) continue;
        ++runs;
        models.insert(run->measured->model());
      }
    }
    return runs >= layer.least_runs && std::ssize(models) >= layer.least_models;
  }

  LayerFactors factors_of(const Vector& logs) const {
    constexpr double kLargestLog = 12;
    LayerFactors factors(problem_.layers.size(), TimingFactors(count_, 1));
    for (std::size_t at = 0; at < free_.size(); ++at)
      factors[free_[at].layer][free_[at].coefficient] =
          std::exp(std::clamp(logs[at], -kLargestLog, kLargestLog));
    return factors;
  }

  void add_error(Linearised& sum, const FitRun& run, Metric metric, const EngineTiming& timing) const {
    const double predicted = run.response.predicted[metric];
    const double measured = run.measured->measured[metric];
    if (predicted <= 0 || measured <= 0 || problem_.error_costs[metric] == 0) return;
    double share = 1;
    Vector slopes(count_);
    for (std::size_t at = 0; at < count_; ++at) {
      const auto& each = kEngineCoefficients[at];
      const double value = timing.*each.member;
      const double slope = run.response.slopes[at][metric];
      share += slope * (value - run.response.timing.*each.member);
      slopes[at] = slope * (value - each.least) * (each.most - value) / (each.most - each.least);
    }
    const double error = std::log(std::max(share, kLeastShare) *
                                  (metric == kOutput ? measured / predicted : predicted / measured));
    const double size = std::hypot(error, kOutlierScale[metric]);
    const double price = run.weight * problem_.error_costs[metric];
    sum.cost += price * size;
    if (share < kLeastShare) return;
    for (std::size_t row = 0; row < count_; ++row) {
      const double weighted = price / size * slopes[row] / share;
      sum.descent[row] -= weighted * error;
      for (std::size_t column = 0; column < count_; ++column)
        sum.curvature[row * count_ + column] += weighted / share * slopes[column];
    }
  }

  // All layers of a profile move its timing alike, so its runs are summed once and then dealt out.
  void add_profile(Linearised& sum, std::size_t profile, const LayerFactors& factors) const {
    const EngineTiming timing = timing_of(problem_.profiles[profile], factors);
    Linearised own(count_);
    for (const FitRun* run : runs_by_profile_[profile]) {
      for (const Metric metric : kMetricsWithTails) add_error(own, *run, metric, timing);
    }
    std::vector<std::size_t> mine;
    for (std::size_t at = 0; at < free_.size(); ++at) {
      if (is_in(profile, free_[at].layer)) mine.push_back(at);
    }
    sum.cost += own.cost;
    for (const std::size_t row : mine) {
      sum.descent[row] += own.descent[free_[row].coefficient];
      for (const std::size_t column : mine)
        sum.curvature[row * free_.size() + column] +=
            own.curvature[free_[row].coefficient * count_ + free_[column].coefficient];
    }
  }

  Linearised linearise(const Vector& logs) const {
    Linearised sum(free_.size());
    const LayerFactors factors = factors_of(logs);
    for (std::size_t profile = 0; profile < runs_by_profile_.size(); ++profile)
      add_profile(sum, profile, factors);
    for (std::size_t at = 0; at < free_.size(); ++at) {
      const double stiffness = std::pow(spread_of(free_[at]), -2);
      sum.cost += stiffness * logs[at] * logs[at] / 2;
      sum.descent[at] -= stiffness * logs[at];
      sum.curvature[at * free_.size() + at] += stiffness;
    }
    return sum;
  }

  const LayerProblem& problem_;
  std::size_t count_ = kEngineCoefficients.size();
  std::vector<std::vector<const FitRun*>> runs_by_profile_;
  std::vector<FreeFactor> free_;
};

}  // namespace

EngineTiming timing_of(const Profile& profile, const LayerFactors& factors) {
  EngineTiming timing = profile.base;
  for (const std::size_t layer : profile.layers) timing = with_factors(timing, factors[layer]);
  return timing;
}

void update_responses(LayerProblem& problem, const LayerFactors& factors, std::size_t stride) {
  parallel_for(problem.runs.size(), [&](std::size_t at) {
    FitRun& run = problem.runs[at];
    run.response = at % stride == 0
                       ? respond(run.measured->run, timing_of(problem.profiles[run.profile], factors))
                       : Response();
  });
}

LayerFactors solve_layers(const LayerProblem& problem, const std::function<bool(std::size_t)>& included) {
  return Solver(problem, included).solve();
}

std::vector<Metrics> predict_left_out(const LayerProblem& problem, const std::vector<int>& fold_of_run) {
  std::vector<LayerFactors> fits(std::ranges::max(fold_of_run) + 1);
  parallel_for(fits.size(), [&](std::size_t fold) {
    fits[fold] =
        solve_layers(problem, [&](std::size_t run) { return fold_of_run[run] != static_cast<int>(fold); });
  });
  std::vector<Metrics> predicted(problem.runs.size());
  parallel_for(predicted.size(), [&](std::size_t at) {
    const FitRun& run = problem.runs[at];
    predicted[at] =
        try_predict(run.measured->run, timing_of(problem.profiles[run.profile], fits[fold_of_run[at]]));
  });
  return predicted;
}

}  // namespace racktwin
