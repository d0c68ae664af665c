#include "racktwin/serving/priced_deployment.hpp"

#include <cmath>

#include "racktwin/model/tensors.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

constexpr int kWidestWorkerTried = 1024;

bool has_room(const WorkerModel& worker, Lengths request) {
  return worker.peak_cache(request.input, request.output) <= worker.memory().cache;
}

std::string fraction_advice(const CacheBudget& budget, Bytes cache) {
  constexpr double kSteps = 1000;
  const std::optional<double> least = budget.fraction_for(cache);
  if (!least) return {};
  return fmt::format("the least --gpu-memory-utilization that starts is {}, and ",
                     std::ceil(*least * kSteps) / kSteps);
}

void require_room(const WorkerModel& worker, Lengths request) {
  if (has_room(worker, request)) return;
  const Service& service = worker.service();
  const RankMemory& memory = worker.memory();
  const Bytes cache = worker.peak_cache(request.input, request.output);
  throw Infeasible(
      "{} does not fit {} on {}: each GPU is {} short, with {} of weights, {} of working memory and {} of "
      "cache for "
      "one request against {} of HBM under {}'s memory fraction; {}{}",
      service.model.name, to_string(worker.layout()), service.platform.system.name,
      show(cache - memory.cache), show(memory.weights + memory.scales - memory.offloaded),
      show(memory.activations + memory.buffers + memory.runtime), show(cache),
      show(service.platform.system.gpu.hbm), service.platform.engine.name,
      fraction_advice(memory.budget, cache), fewest_gpus_advice(service, worker.role(), request));
}

}  // namespace

PricedDeployment::PricedDeployment(const Service& service, const Deployment& deployment, Lengths typical)
    : deployment_(deployment) {
  pools_.reserve(deployment.pools.size());
  for (const PoolSettings& pool : deployment.pools)
    pools_.emplace_back(service, pool,
                        typical.input + (pool.role == WorkerRole::prefill ? 0 : typical.output));
}

bool PricedDeployment::hands_off_across_domains() const {
  return deployment_.gpus_per_replica() > service().platform.system.gpus_per_domain();
}

TierSizes PricedDeployment::tier_sizes() const {
  return racktwin::tier_sizes(service().options.tiers, service().platform.system, entry().layout().gpus(),
                              deployment_.gpus(), entry().memory().offloaded);
}

bool PricedDeployment::holds(Lengths request) const {
  return std::ranges::all_of(pools_, [&](const WorkerModel& pool) { return has_room(pool, request); });
}

void PricedDeployment::require_room_for(Lengths request) const {
  for (const WorkerModel& pool : pools_) require_room(pool, request);
}

std::optional<Layout> smallest_layout(const Service& service, WorkerRole role, Lengths request) {
  const Bytes resident = service.platform.system.gpu.hbm + service.options.offloaded_weights;
  const double least = std::min(weight_bytes(service.model) / resident, 1.0 + kWidestWorkerTried);
  // Every count up to a rack or so, then in steps of an eighth.
  for (int gpus = std::max(1, static_cast<int>(least)); gpus <= kWidestWorkerTried;
       gpus += gpus < 72 ? 1 : round_up(gpus + gpus / 8, 8) - gpus) {
    for (int pp = 1; pp <= std::min(gpus, kMostStages); ++pp) {
      if (gpus % pp != 0) continue;
      const int ranks = gpus / pp;
      for (const Layout& layout :
           {Layout{.tp = ranks, .pp = pp}, Layout{.dp = ranks, .pp = pp, .ep = ranks},
            Layout{.cp = ranks, .pp = pp, .ep = ranks}, Layout{.cp = ranks, .pp = pp}}) {
        if (!layout_obstacle(service.model, layout).empty()) continue;
        if (has_room(
                WorkerModel(service, {.pool = {1, layout}, .role = role}, request.input + request.output),
                request))
          return layout;
      }
    }
  }
  return std::nullopt;
}

std::string fewest_gpus_advice(const Service& service, WorkerRole role, Lengths request) {
  const std::optional<Layout> smallest = smallest_layout(service, role, request);
  if (!smallest) return fmt::format("no worker of up to {} GPUs would do", show_count(kWidestWorkerTried));
  return fmt::format("the fewest GPUs that would do are {}, as {}", smallest->gpus(), to_string(*smallest));
}

}  // namespace racktwin
