#include "racktwin/serving/deployment.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/placement/placement.hpp"

namespace racktwin {

// Some texts are easier to guess than others. The steps that a token takes are log-normal, and keep their
// mean.
double Service::accept_length_of(std::int64_t request) const {
  const double mean = options.accept_length();
  if (mean == 1) return 1;
  const double spread = platform.engine.timing.acceptance_spread * (1 - 1 / mean);
  const double steps = std::exp(spread * (Random(request, "acceptance").normal() - spread / 2));
  return std::clamp(mean / steps, 1.0, 1.0 + options.spec_tokens);
}

Deployment Deployment::aggregated(PoolSettings pool, int replicas) {
  pool.role = WorkerRole::aggregated;
  return {{pool}, replicas};
}

Deployment Deployment::split(PoolSettings prefill, PoolSettings decode, int replicas) {
  prefill.role = WorkerRole::prefill;
  decode.role = WorkerRole::decode;
  return {{prefill, decode}, replicas};
}

std::vector<Pool> Deployment::shapes() const {
  std::vector<Pool> shapes(pools.size());
  std::ranges::transform(pools, shapes.begin(), &PoolSettings::pool);
  return shapes;
}

int Deployment::gpus_per_replica() const {
  int gpus = 0;
  for (const PoolSettings& each : pools) gpus += each.pool.gpus();
  return gpus;
}

int Deployment::gpus_spanned(const System& system) const {
  const int together = racktwin::gpus_spanned(shapes(), is_apart ? 1 : replicas, system.gpus_per_domain());
  return is_apart
             ? static_cast<int>(std::min(1.0 * replicas * round_up(together, system.gpus_per_rack()), 1e9))
             : together;
}

bool Deployment::can_be_seated(std::span<const int> usable, const System& system) const {
  const int domain = system.gpus_per_domain();
  if (!is_apart) return copies_that_fit(shapes(), usable, domain) >= replicas;
  return copies_seated(shapes(), seat_apart(shapes(), usable, domain, system.gpus_per_rack(), replicas)) ==
         replicas;
}

MemoryOptions ServingOptions::memory_of(WorkerRole role) const {
  const MemoryOptions own = role == WorkerRole::prefill ? prefill : MemoryOptions();
  return {own.memory_utilization ? own.memory_utilization : memory_utilization,
          own.max_cache_tokens ? own.max_cache_tokens : max_cache_tokens,
          own.redundant_experts.value_or(redundant_experts)};
}

std::string to_string(const Deployment& deployment) {
  std::string pools;
  for (const PoolSettings& each : deployment.pools)
    pools += (pools.empty() ? "" : " + ") + std::string(each.role == WorkerRole::encode ? "encode " : "") +
             to_string(each.pool);
  return deployment.replicas == 1 ? pools : fmt::format("{} x ({})", deployment.replicas, pools);
}

}  // namespace racktwin
