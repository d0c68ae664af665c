#include "racktwin/planner/cliff.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "racktwin/core/parallel.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {

namespace {

constexpr std::array kSessionMultiples = {0.25, 0.5, 1.0, 1.5, 2.0, 3.0};
constexpr double kCliffEighths = 3;
constexpr Seconds kOverTheEdge = 60 * kSecond;

}  // namespace

std::vector<CacheTiers> tier_ladder(const System& system) {
  std::vector<CacheTiers> ladder = {{}, {.host = true}, {.peer = true, .host = true, .cluster = true}};
  // A rack is a pool large enough.
  ladder.back().cluster = system.gpus_per_domain() == system.tray.gpus;
  if (system.ssd) ladder.emplace_back(ladder.back()).ssd = true;
  return ladder;
}

std::vector<CliffCurve> cliff_of(const Service& service, const Plan& plan, double sessions,
                                 const Targets& targets) {
  std::vector<CliffCurve> curves;
  for (const CacheTiers& tiers : tier_ladder(service.platform.system)) curves.push_back({tiers});
  parallel_for(curves.size(), [&](std::size_t at) {
    Service tiered = service;
    tiered.options.tiers = curves[at].tiers;
    const PricedDeployment priced(tiered, plan.deployment, typical_lengths(plan.load));
    const int replicas = plan.deployment.replicas;
    Workload load = plan.load;
    load.rate.reset();
    load.requests.reset();
    load.likely_response = plan.measurement.e2e.mean();
    for (const double times : kSessionMultiples) {
      const int count =
          replicas * static_cast<int>(std::clamp<double>(std::round(times * sessions / replicas), 1,
                                                         1.0 * kMostClients / replicas));
      if (!curves[at].points.empty() && curves[at].points.back().sessions == count) continue;
      load.concurrency = count;
      const Measurement run = serve(priced, load, targets, {}, [](const Measurement& so_far, double eighths) {
        return eighths >= kCliffEighths || so_far.ttft.mean() > kOverTheEdge;
      });
      curves[at].points.push_back(
          {count, run.ttft.mean(), statistic(run.tpot, std::nullopt).value_or(Seconds()),
           std::reduce(run.hit_tokens.begin(), run.hit_tokens.end()) / run.input_tokens,
           target_ratio(run, targets) <= 1});
      if (run.ttft.mean() > kOverTheEdge) break;
      load.likely_response = run.e2e.mean();
    }
  });
  return curves;
}

}  // namespace racktwin
