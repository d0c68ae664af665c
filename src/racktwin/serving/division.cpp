#include "racktwin/serving/division.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/serving/analytic/steady.hpp"

namespace racktwin {
namespace {

// Of so many clients, with so many for each part, an uneven share is taken for an even one.
constexpr int kManyClients = 4096;
constexpr int kEvenEnough = 50;
// A router weighs only some workers for each request, so pools of many times that behave as their parts do.
constexpr double kFewestEntries = 72;
constexpr double kFewestOfAny = 16;
// Among so many requests, chance evens out on far fewer workers.
constexpr double kEvenCrowd = 10'000;
constexpr double kFewestBeforeACrowd = 12;
// Of a pool's share, in rounding it to whole workers.
constexpr double kMostRounding = 0.005;

// The least share of a replica that behaves as the whole does.
double least_share(const PricedDeployment& priced, const Workload& load, const Cluster& replica) {
  const Deployment& deployment = priced.deployment();
  const double share =
      std::max(kFewestEntries / replica.workers.front(), kFewestOfAny / std::ranges::min(replica.workers));
  const double workers = deployment.decoding().pool.workers;
  // Adapters are cached across the whole pool.
  if (load.concurrency || priced.service().adapters || deployment.has_encoders() ||
      workers * priced.decode().max_batch() <= kEvenCrowd)
    return share;
  const PerSecond each = *load.rate / (workers * deployment.replicas);
  const Seconds answering = steady_answer_time(priced, traffic_on(priced, load), each);
  return std::min(share, std::max(kEvenCrowd / (workers * each * answering),
                                  deployment.is_split() ? kFewestBeforeACrowd / replica.workers.front() : 0));
}

// The smallest part of at least that share whose pools are in the replica's ratio.
EqualParts part_of(const Cluster& replica, double share) {
  const int fewest = std::ranges::min(replica.workers);
  for (auto workers = static_cast<int>(std::ceil(fewest * std::min(1.0, share) - 1e-9)); workers < fewest;
       ++workers) {
    EqualParts smaller{replica, 1.0 * fewest / workers};
    double rounding = 0;
    for (int& count : smaller.part.workers) {
      const double exact = count / smaller.parts;
      count = static_cast<int>(std::lround(exact));
      rounding = std::max(rounding, std::abs(count / exact - 1));
    }
    if (rounding <= kMostRounding) return smaller;
  }
  return {replica};
}

}  // namespace

EqualParts parts_of(const PricedDeployment& priced, const Workload& load, bool is_observed) {
  const Deployment& deployment = priced.deployment();
  Cluster whole = whole_cluster(deployment);
  const auto divides = [&](double parts) {
    const int clients = load.concurrency.value_or(0);
    const bool is_even =
        std::fmod(clients, parts) == 0 || (clients > kManyClients && clients / parts >= kEvenEnough);
    return is_even && !load.requests && !is_observed;
  };
  const bool keeps_clients = deployment.pools.size() == 1 && !load.rate && !load.has_turns() &&
                             priced.service().options.router == "least-loaded";
  if (keeps_clients && divides(whole.workers.back())) return {{{1}}, 1.0 * whole.workers.back()};
  const Cluster replica = whole_cluster({deployment.pools});

  // Sessions share caches across the whole pool.
  if (!load.has_turns()) {
    EqualParts some = part_of(replica, least_share(priced, load, replica));
    some.parts *= deployment.replicas;
    if (divides(some.parts)) return some;
  }
  if (divides(deployment.replicas)) return {replica, 1.0 * deployment.replicas};
  if (!load.rate) whole.groups = deployment.replicas;
  return {whole};
}

}  // namespace racktwin
