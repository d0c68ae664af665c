#include "racktwin/planner/cliff.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "racktwin/serving/analytic/steady.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {

namespace {

constexpr std::array kSessionMultiples = {0.5, 1.0, 1.5, 2.0, 3.0};
constexpr double kCliffCompletions = 1500;
// Where TTFT has no target, a curve ends at so many times the plan's.
constexpr double kOverTheEdge = 3;
constexpr double kSameMisses = 1.12;

Workload closed_loop_of(const Plan& plan, double sessions) {
  const int replicas = plan.deployment.replicas;
  Workload load = plan.load;
  load.concurrency = replicas * static_cast<int>(std::clamp<double>(std::round(sessions / replicas), 1,
                                                                    1.0 * kMostClients / replicas));
  load.rate.reset();
  load.requests.reset();
  return load;
}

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
  const Target edge = targets.ttft.value_or(Target{kOverTheEdge * plan.measurement.ttft.mean()});
  std::vector<CliffCurve> curves;
  for (CacheTiers tiers : tier_ladder(service.platform.system)) {
    if (tiers.host) tiers.host_size = service.options.tiers.host_size;
    if (tiers.ssd) tiers.ssd_size = service.options.tiers.ssd_size;
    curves.push_back({tiers});
  }

  // Each run starts from the closed form's response, corrected by as much as the plan's was.
  const int workers = plan.deployment.replicas * plan.deployment.decoding().pool.workers;
  const double slowdown =
      plan.measurement.e2e.mean() /
      likely_response(PricedDeployment(service, plan.deployment, typical_lengths(plan.load)), plan.load,
                      workers);
  for (std::size_t at = 0; at < curves.size(); ++at) {
    Service tiered = service;
    tiered.options.tiers = curves[at].tiers;
    // A cache that is not shared is of no use unless sessions come back to it.
    if (!curves[at].tiers.peer && service.options.router != "session") tiered.options.router = "cache-aware";
    const PricedDeployment priced(tiered, plan.deployment, typical_lengths(plan.load));
    for (const double times : kSessionMultiples) {
      Workload load = closed_loop_of(plan, times * sessions);
      load.likely_response = slowdown * likely_response(priced, load, workers);
      const int count = *load.concurrency;
      if (!curves[at].points.empty() && curves[at].points.back().sessions == count) continue;
      const Measurement run =
          serve(priced, load, targets, {}, [&](const Measurement& so_far, double /*eighths*/) {
            return so_far.completed >= kCliffCompletions || target_ratio(so_far, {edge}) > kOverTheEdge;
          });
      curves[at].points.push_back({count, run.ttft.mean(),
                                   statistic(run.tpot, std::nullopt).value_or(Seconds()), run.hit_ratio(),
                                   target_ratio(run, targets) <= 1});
      if (times >= 1 && target_ratio(run, {edge, times > 1 ? targets.tpot : std::nullopt}) > 1) break;
    }
    // Where these tiers miss few more tokens as the workers are swamped, further ones add nothing.
    const CliffCurve::Point most = std::ranges::max(curves[at].points, {}, &CliffCurve::Point::hit_ratio);
    if (1 - curves[at].points.back().hit_ratio <=
        kSameMisses * (1 - std::max(most.hit_ratio, plan.measurement.hit_ratio())))
      curves.resize(at + 1);
  }
  return curves;
}

bool recovers_from_cold(const Service& service, const Plan& plan, double sessions) {
  constexpr Seconds kOutage = 600 * kSecond;
  // Of the hits that the plan has.
  constexpr double kRecovered = 0.9;
  Workload load = closed_loop_of(plan, sessions);
  load.has_lost_caches = true;
  load.likely_response = kOutage;
  const Measurement run = serve(PricedDeployment(service, plan.deployment, typical_lengths(load)), load, {},
                                {}, [](const Measurement& /*so_far*/, double /*eighths*/) { return true; });
  return run.hit_ratio() >= kRecovered * plan.measurement.hit_ratio();
}

}  // namespace racktwin
