#pragma once

#include <span>
#include <vector>

#include "racktwin/serving/priced_deployment.hpp"
#include "racktwin/serving/worker/worker.hpp"

namespace racktwin {

// The tiers behind the HBM of the workers that take prompts. Each is written through, so it also holds what
// is in HBM. Where lanes reach one another, their CPU memory is one pool, which holds each block once.
class OuterCache {
 public:
  // So many neighbouring workers share an NVLink domain (0 where one is wider), and so many a router.
  OuterCache(const PricedDeployment& priced, std::span<Worker> workers, int per_domain, int per_router);

  // Gives the worker's lanes their own CPU memory and SSD, empty, and drops what they held of a pool.
  void equip(Worker& worker);

  struct Fetched {
    PrefixCache::Match match;
    std::array<int, kTiers> tokens{};
    Instant ready;
  };
  // The longest prefix that is worth its transfer to the request's lane, and when all of it will be there.
  Fetched fetch(const Request& request, Instant now);
  // Without a time, the writing takes none.
  void keep(const Arrival& prompt, int answer, const Holding& place, std::optional<Instant> now);

 private:
  Lane& lane_at(int index) const { return workers_[index / width_].lane(index % width_); }
  Tier tier_between(int lane, int source) const;
  int holder_in_hbm(const Arrival& prompt, int lane, PrefixCache::Match have) const;
  void take(Fetched& fetched, PrefixCache::Match offer, int lane, int source, Tier medium, Instant now);
  bool beats_computing(Seconds transfer, int tokens, int have) const;

  const WorkerModel& model_;
  const CacheTiers& tiers_;
  std::span<Worker> workers_;
  TierSizes sizes_;
  int width_;       // lanes in a worker
  int per_domain_;  // lanes, as is the next
  int reach_ = 0;   // that share their caches; 0 where none do
  std::vector<PrefixCache> pools_;
  Seconds token_time_;  // of prefill at its quickest
};

// As caches count them.
std::int64_t in_whole_bytes(Bytes size);
PrefixCache::Sizes cache_sizes_of(const WorkerModel& worker);

}  // namespace racktwin
