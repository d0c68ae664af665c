#include "racktwin/serving/cache/outer_cache.hpp"

#include <algorithm>

namespace racktwin {

namespace {

Seconds computing_time(const WorkerModel& model, int tokens, int cached) {
  Batch batch;
  batch.add_prefill(tokens, cached, false);
  const StepTime work = model.cost().price(batch);
  return work.total() - work.host - work.fixed;
}

}  // namespace

std::int64_t in_whole_bytes(Bytes size) {
  return static_cast<std::int64_t>(std::clamp(size.value(), 0.0, 1e18));
}

PrefixCache::Sizes cache_sizes_of(const WorkerModel& worker) {
  const CacheFootprint& footprint = worker.memory().footprint;
  return {in_whole_bytes(footprint.per_token()), in_whole_bytes(footprint.bounded_state())};
}

OuterCache::OuterCache(const PricedDeployment& priced, std::span<Worker> workers, int per_domain,
                       int per_router)
    : model_(priced.entry()),
      tiers_(priced.service().options.tiers),
      workers_(workers),
      sizes_(priced.tier_sizes()),
      width_(model_.layout().dp),
      per_domain_(per_domain * width_) {
  if (tiers_.peer) reach_ = per_domain_;
  if (tiers_.cluster) reach_ = per_router * width_;
  const int lanes = static_cast<int>(workers.size()) * width_;
  for (int first = 0; tiers_.host && reach_ > 0 && first < lanes; first += reach_)
    pools_.emplace_back().set_sizes(cache_sizes_of(model_),
                                    in_whole_bytes(sizes_.host * std::min(reach_, lanes - first)));
  for (Worker& worker : workers) equip(worker);
  if (tiers_.reaches_beyond_hbm())
    token_time_ = computing_time(model_, model_.max_step_tokens(), 0) / model_.max_step_tokens();
}

void OuterCache::equip(Worker& worker) {
  const int first = worker.index() * width_;
  if (!pools_.empty()) pools_[first / reach_].forget(first, first + width_);
  for (int at = 0; at < width_; ++at) {
    worker.lane(at).host.set_sizes(cache_sizes_of(model_), pools_.empty() ? in_whole_bytes(sizes_.host) : 0);
    if (!pools_.empty()) worker.lane(at).pool = &pools_[first / reach_];
    worker.lane(at).ssd.set_sizes(cache_sizes_of(model_), in_whole_bytes(sizes_.ssd));
  }
}

Tier OuterCache::tier_between(int lane, int source) const {
  return tiers_.peer && per_domain_ > 0 && lane / per_domain_ == source / per_domain_ ? Tier::peer
                                                                                      : Tier::cluster;
}

// The lane with the longest prefix, and of those one in the same domain. A pool says where to look beyond it.
int OuterCache::holder_in_hbm(const Arrival& prompt, int lane, PrefixCache::Match have) const {
  int holder = lane;
  for (const int span : {tiers_.peer ? per_domain_ : 0, tiers_.cluster && pools_.empty() ? reach_ : 0}) {
    const int first = span == 0 ? 0 : lane / span * span;
    const int end = std::min(first + span, static_cast<int>(workers_.size()) * width_);
    for (int other = first; other < end && have.blocks < std::ssize(prompt.blocks); ++other) {
      const PrefixCache& cache = lane_at(other).prefix;
      // An answer lies behind the last whole block.
      const bool may_have_more =
          cache.holds(prompt.blocks[have.blocks]) ||
          (prompt.block_ends.empty() && have.blocks > 0 && prompt.reused > have.tokens);
      if (!may_have_more) continue;
      if (const PrefixCache::Match match = cache.match(prompt); match.tokens > have.tokens) {
        have = match;
        holder = other;
      }
    }
  }
  return holder;
}

bool OuterCache::beats_computing(Seconds transfer, int tokens, int have) const {
  return transfer < token_time_ * tokens || transfer < computing_time(model_, tokens, have);
}

// A transfer waits for each link on its way, and holds each for as long as its bytes take there.
void OuterCache::take(Fetched& fetched, PrefixCache::Match offer, int lane, int source, Tier medium,
                      Instant now) {
  const int tokens = offer.tokens - fetched.match.tokens;
  if (tokens <= 0) return;
  const Platform& platform = model_.service().platform;
  const CacheFootprint& footprint = model_.memory().footprint;
  const Bytes size = footprint.per_token() * tokens + footprint.bounded_state();
  const Tier tier = source == lane ? medium : tier_between(lane, source);
  std::vector<std::pair<Instant*, Seconds>> links;
  Lane& from = lane_at(source);
  if (medium != Tier::local) links.emplace_back(&from.host_link_free, size / model_.host_bandwidth());
  if (medium == Tier::ssd)
    links.emplace_back(&from.ssd_free,
                       size / platform.system.ssd->read_bandwidth * platform.system.tray.gpus);
  if (source != lane) {
    const Seconds wire = platform.fabric.send(size, tier == Tier::cluster).time;
    for (Lane* end : {&from, &lane_at(lane)})
      links.emplace_back(tier == Tier::cluster ? &end->nic_free : &end->fabric_free, wire);
  }
  Instant arrived = now;
  for (const auto& [free, time] : links) arrived = std::max(arrived, std::max(now, *free) + time);
  if (!beats_computing(arrived - now, tokens, fetched.match.tokens)) return;
  for (const auto& [free, time] : links) *free = std::max(now, *free) + time;
  fetched.match = offer;
  fetched.tokens[static_cast<std::size_t>(tier)] += tokens;
  fetched.ready = std::max(fetched.ready, arrived);
}

OuterCache::Fetched OuterCache::fetch(const Request& request, Instant now) {
  const Arrival& prompt = request.arrival;
  const int lane = request.worker * width_ + request.lane;
  const Lane& own = lane_at(lane);
  Fetched fetched{.match = own.prefix.match(prompt), .ready = now};
  fetched.tokens[0] = fetched.match.tokens;
  if (!tiers_.reaches_beyond_hbm()) return fetched;
  const auto take_from_hbm = [&](int source) {
    if (source != lane) take(fetched, lane_at(source).prefix.match(prompt), lane, source, Tier::local, now);
  };
  take(fetched, own.host.match(prompt), lane, lane, Tier::host, now);
  take_from_hbm(holder_in_hbm(prompt, lane, fetched.match));
  if (!pools_.empty()) {
    const PrefixCache::Match pooled = pools_[lane / reach_].match(prompt);
    if (pooled.tokens > fetched.match.tokens) {
      take_from_hbm(pooled.home);
      take(fetched, pooled, lane, pooled.home, Tier::host, now);
    }
  }
  take(fetched, own.ssd.match(prompt), lane, lane, Tier::ssd, now);
  return fetched;
}

// Copies to the CPU go the other way from fetches, and do not hold them up. A drive does one or the other.
void OuterCache::keep(const Arrival& prompt, int answer, const Holding& place, std::optional<Instant> now) {
  const int index = place.worker * width_ + place.lane;
  Lane& lane = lane_at(index);
  if (tiers_.host) (pools_.empty() ? lane.host : pools_[index / reach_]).keep(prompt, answer, index);
  if (!tiers_.ssd) return;
  const Bytes written(static_cast<double>(lane.ssd.keep(prompt, answer)));
  const System& system = model_.service().platform.system;
  if (now)
    lane.ssd_free = std::max(*now, lane.ssd_free) + written / system.ssd->write_bandwidth * system.tray.gpus;
}

}  // namespace racktwin
