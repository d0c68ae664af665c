#include "racktwin/api/serving_result.hpp"

#include <numeric>

#include "racktwin/api/serving_notes.hpp"
#include "racktwin/facility/serving_power.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

PoolReport report_of(const WorkerModel& worker, Pool pool, int replicas, const PoolActivity& activity,
                     const Measurement& measurement) {
  pool.workers *= replicas;
  const double tokens =
      measurement.input_tokens + (worker.role() == WorkerRole::prefill ? 0 : measurement.output_tokens);
  const double typical = std::max(1.0, tokens / std::max(1.0, measurement.completed));
  const Seconds available = std::max(measurement.duration, kNanosecond) * pool.workers;
  return {.role = worker.role(),
          .pool = pool,
          .max_batch = worker.max_batch(),
          .max_step_tokens = worker.max_step_tokens(),
          .memory = worker.memory(),
          .cache_tokens = worker.memory().cache / std::max(worker.memory().footprint.at(typical), kByte) *
                          typical * pool.layout.dp,
          .busy = std::min(1.0, activity.busy() / available),
          .activity = activity};
}

// Where no budget bounds it, the cluster is as large as the deployment needs.
std::vector<int> domains_of(const ResolvedSetup& resolved, const Deployment& deployment) {
  if (!resolved.usable.empty()) return resolved.usable;
  const int domain = resolved.service.platform.system.gpus_per_domain();
  std::vector<int> whole(divide_up(gpus_spanned(deployment.shapes(), deployment.replicas, domain), domain),
                         domain);
  return whole;
}

}  // namespace

ServingContext context_of(const ResolvedSetup& resolved) {
  const Service& service = resolved.service;
  return {.model = service.model.name,
          .system = service.platform.system.name,
          .engine = service.platform.engine.name,
          .weights = main_format(service.model),
          .cache = service.cache_format,
          .price = service.platform.system.price,
          .gpus_per_domain = service.platform.system.gpus_per_domain(),
          .gpus_per_tray = service.platform.system.tray.gpus,
          .gpus_per_rack = service.platform.system.gpus_per_rack()};
}

std::optional<Dollars> ServingResult::cost_per_million() const {
  return output() > PerSecond() ? std::optional(cost() / output() * 1e6) : std::nullopt;
}

std::optional<Joules> ServingResult::energy_per_token() const {
  return output() > PerSecond() ? std::optional(power / output()) : std::nullopt;
}

double ServingResult::prefix_hit_ratio() const {
  return std::reduce(measurement.hit_tokens.begin(), measurement.hit_tokens.end()) /
         std::max(1.0, measurement.input_tokens);
}

std::vector<std::string> ServingResult::shortfalls() const {
  std::vector<std::string> missed;
  const auto check = [&](const char* name, const Histogram& times, const std::optional<Target>& target) {
    const Seconds measured = target ? statistic(times, target->percentile).value_or(Seconds()) : Seconds();
    if (!target || measured <= target->limit) return;
    missed.push_back(fmt::format("{} {} is {}, {}x the target of {}",
                                 target->percentile ? fmt::format("p{}", *target->percentile) : "mean", name,
                                 show(measured), show(measured / target->limit), show(target->limit)));
  };
  if (measurement.overloaded) {
    missed.push_back(fmt::format(
        "overloaded: it completes {} requests a second, and the queue grows for as long as the load lasts",
        show(measurement.per_second(measurement.completed).value())));
  }
  if (has_targets() && measurement.lost() > 0)
    missed.push_back(fmt::format("{} lost to faults, and so past any target", show(measurement.lost())));
  if (measurement.completed == 0) missed.emplace_back("no request was served");
  check("TTFT", measurement.ttft, targets.ttft);
  check("TPOT", measurement.tpot, targets.tpot);
  return missed;
}

void require_seats(const ResolvedSetup& resolved, const Deployment& deployment) {
  if (resolved.usable.empty()) return;
  const int domain = resolved.service.platform.system.gpus_per_domain();
  if (copies_that_fit(deployment.shapes(), resolved.usable, domain) >= deployment.replicas) return;
  const int usable = std::reduce(resolved.usable.begin(), resolved.usable.end());
  if (deployment.gpus() > usable) {
    throw Infeasible("{} needs {} GPUs, {} more than the {} usable; raise --gpus, or use fewer workers",
                     to_string(deployment), show_count(deployment.gpus()),
                     show_count(deployment.gpus() - usable), show_count(usable));
  }
  throw Infeasible(
      "the {} GPUs of {} cannot be seated on the {} usable without splitting a worker over NVLink domains; "
      "whole domains would need {} GPUs",
      deployment.gpus(), to_string(deployment), usable,
      gpus_spanned(deployment.shapes(), deployment.replicas, domain));
}

ServingResult serving_result(const ServingSetup& setup, const ResolvedSetup& resolved,
                             const PricedDeployment& priced, Measurement measurement, Lengths longest) {
  const System& system = resolved.service.platform.system;
  const Deployment& deployment = priced.deployment();
  const int spanned = gpus_spanned(deployment.shapes(), deployment.replicas, system.gpus_per_domain());
  ServingResult result{
      .context = context_of(resolved),
      .deployment = deployment,
      .targets = setup.targets,
      .gpus_paid = resolved.budget.value_or(billed_gpus(system, setup.billing, deployment.gpus())),
      .racks = divide_up(spanned, system.gpus_per_rack()),
      .power = serving_power(priced, measurement),
      .bottleneck = find_bottleneck(priced, measurement),
      .seats = seat_workers(deployment.shapes(), domains_of(resolved, deployment), system.gpus_per_domain()),
      .extrapolations = extrapolations_of(setup, priced, longest),
      .assumptions = assumptions_of(setup, priced, measurement, longest)};
  for (const WorkerModel& pool : priced.pools())
    result.pools.push_back(report_of(pool, deployment.pools[result.pools.size()].pool, deployment.replicas,
                                     measurement.of(pool.role()), measurement));
  result.measurement = std::move(measurement);
  return result;
}

}  // namespace racktwin
