#include "racktwin/serving/bottleneck.hpp"

#include <algorithm>

namespace racktwin {
namespace {

// Requests that wait this share of their time in the system have a queue to blame.
constexpr double kQueueingShare = 0.1;
// A limit that holds requests back for this share of the time is in force.
constexpr double kBindingShare = 0.3;

struct Suspect {
  double share;
  const char* name;
  const char* reason;
};

Bottleneck worst_of(std::initializer_list<Suspect> suspects) {
  const Suspect worst = std::ranges::max(suspects, {}, &Suspect::share);
  return {worst.name, fmt::format(fmt::runtime(worst.reason), show_percent(std::min(worst.share, 1.0)))};
}

}  // namespace

Bottleneck find_bottleneck(const PricedDeployment& priced, const Measurement& measurement) {
  const Deployment& deployment = priced.deployment();
  const auto blocked = [&](const PoolSettings& pool, Blocked why) {
    const Seconds available = measurement.duration * pool.pool.workers * deployment.replicas;
    return available > Seconds()
               ? measurement.of(pool.role).blocked[static_cast<std::size_t>(why)] / available
               : 0;
  };
  const double slots = blocked(deployment.decoding(), Blocked::batch_limit);
  const double cache = blocked(deployment.decoding(), Blocked::cache);
  const double prefill = blocked(deployment.entry(), Blocked::step_tokens);
  const double adapters = std::max(blocked(deployment.entry(), Blocked::adapter_slots),
                                   blocked(deployment.decoding(), Blocked::adapter_slots));
  const double encode =
      deployment.has_encoders() ? blocked(deployment.pools.back(), Blocked::step_tokens) : 0;
  const bool queues =
      measurement.waiting_time > kQueueingShare * (measurement.waiting_time + measurement.running_time);
  if (queues && std::max({slots, cache, prefill, adapters, encode}) > kBindingShare) {
    return worst_of(
        {{prefill, "prefill", "prompts queue for prefill {} of the time"},
         {encode, "encode", "images queue for the encoders {} of the time"},
         {adapters, "adapter_slots", "requests queue for a slot for their adapter {} of the time"},
         {slots, "batch_limit", "requests queue behind the batch limit {} of the time"},
         {cache, "kv_cache", "requests queue for room in the KV cache {} of the time"}});
  }
  const PoolActivity& decoding = measurement.of(deployment.decoding().role);
  const PoolActivity& pool = decoding.busy() > Seconds() ? decoding : measurement.of(deployment.entry().role);
  const StepTime work = pool.work();
  const Seconds total = std::max(work.total(), kNanosecond);
  // Steps with prefill may multiply where the others read.
  Seconds reading, multiplying;
  for (const StepTime& steps : {pool.decode_only.work, pool.with_prefill.work}) {
    // Messages' latencies are in both `fixed` and the transfers, so what is left is the least that kernels
    // take.
    const Seconds left = steps.total() - steps[Work::communication] - steps.fixed - steps.host;
    (steps.memory_bound > steps.arithmetic_bound ? reading : multiplying) +=
        std::max({left, steps.memory_bound, steps.arithmetic_bound});
  }
  return worst_of(
      {{reading / total, "memory_bandwidth",
        "kernels that mostly read weights and cache take {} of the steps"},
       {multiplying / total, "compute", "kernels that mostly multiply take {} of the steps"},
       {work[Work::communication] / total, "communication", "transfers between GPUs take {} of the steps"},
       {(work.fixed + work.host) / total, "latency",
        "launches, latencies and the host take {} of the steps"}});
}

}  // namespace racktwin
