#include "racktwin/serving/division.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/serving/analytic/steady.hpp"

namespace racktwin {
namespace {

// Of so many clients, with so many for each part, an uneven share is taken for an even one.
constexpr int kManyClients = 4096;
constexpr int kEvenEnough = 50;
constexpr int kFewestEntries = 72;

// A router weighs only some workers for each request, so pools of many times that behave as their parts do.
int parts_of_huge_pools(const Cluster& replica) {
  constexpr int kFewestOfAny = 16;
  constexpr double kMostLeftOver = 0.005;
  const auto divides = [&](int parts) {
    return std::ranges::all_of(replica.workers,
                               [&](int count) { return count % parts <= kMostLeftOver * count; });
  };
  int parts =
      std::min(replica.workers.front() / kFewestEntries, std::ranges::min(replica.workers) / kFewestOfAny);
  while (parts > 1 && !divides(parts)) --parts;
  return std::max(1, parts);
}

// The fewest of a replica's aggregated workers that hold so many requests that chance evens out among them.
int workers_for_a_crowd(const PricedDeployment& priced, const Workload& load, int workers) {
  constexpr double kCrowd = 10'000;
  if (1.0 * workers * priced.decode().max_batch() <= kCrowd) return workers;
  const PerSecond each = *load.rate / workers / priced.deployment().replicas;
  const double under_way =
      each * steady_answer_time(priced, traffic_of(load, {}, priced.service().model.max_context), each);
  return static_cast<int>(std::clamp<double>(std::ceil(kCrowd / under_way), 1, workers));
}

}  // namespace

EqualParts parts_of(const PricedDeployment& priced, const Workload& load, bool is_observed) {
  const Deployment& deployment = priced.deployment();
  const auto divides = [&](int parts) {
    const int clients = load.concurrency.value_or(0);
    const bool is_even = clients % parts == 0 || (clients > kManyClients && clients / parts >= kEvenEnough);
    return is_even && !load.requests && !is_observed;
  };
  Cluster whole = whole_cluster(deployment);
  const bool keeps_clients = deployment.pools.size() == 1 && !load.rate && !load.has_turns() &&
                             priced.service().options.router == "least-loaded";
  if (keeps_clients && divides(whole.workers.back())) return {{{1}}, 1.0 * whole.workers.back()};
  Cluster replica = whole_cluster({deployment.pools});

  // Sessions and adapters share caches across the whole pool.
  const bool is_open = !load.concurrency && !load.has_turns() && !priced.service().adapters;
  if (deployment.pools.size() == 1 && is_open && divides(1)) {
    if (const int some = workers_for_a_crowd(priced, load, replica.workers.front());
        some < replica.workers.front() && some <= kFewestEntries)
      return {{{some}}, 1.0 * whole.workers.front() / some};
  }
  if (const int parts = parts_of_huge_pools(replica);
      !load.has_turns() && divides(deployment.replicas * parts)) {
    for (int& count : replica.workers) count /= parts;
    return {replica, 1.0 * deployment.replicas * parts};
  }
  if (divides(deployment.replicas)) return {replica, 1.0 * deployment.replicas};
  if (!load.rate) whole.groups = deployment.replicas;
  return {whole};
}

}  // namespace racktwin
