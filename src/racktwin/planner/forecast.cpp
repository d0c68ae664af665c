#include "racktwin/planner/forecast.hpp"

#include <algorithm>
#include <cmath>

namespace racktwin {
namespace {

// An overload may leave a tenth of a run's requests waiting.
constexpr double kLeastShareCarried = 0.9;
// Requests in one replica, and its workers of each pool.
constexpr double kCrowd = 15'000;
constexpr double kFewestOfEach = 3;
constexpr double kFewestGpus = 8;
constexpr double kThrong = 16;  // crowds
// Of what the undivided GPUs would carry.
constexpr double kAsMuch = 0.975;
constexpr double kRoughlyAsMuch = 0.95;
// The weight of what does not limit a deployment, beside what does.
constexpr double kSlackWeight = 0.05;

double with_slack(double limiting, double other) {
  return limiting * std::pow(std::clamp(other / limiting, 1.0, 1.5), kSlackWeight);
}

PerSecond requests_within(const PoolKinds& shape, int room) {
  const WorkerKind& decode = *shape.decode;
  const int balanced =
      static_cast<int>(room / shape.gpus_for_each(&WorkerKind::expected) / decode.expected.value() + 1e-9);
  if (shape.prefill == nullptr) return balanced * decode.expected;
  const auto with = [&](int workers) {
    const int prefills = (room - workers * decode.width()) / shape.prefill->width();
    const auto [least, most] = std::minmax({workers * decode.expected, prefills * shape.prefill->expected});
    return least > PerSecond() ? PerSecond(with_slack(least.value(), most.value())) : PerSecond();
  };
  return std::max(with(balanced), with(balanced + 1));
}

}  // namespace

PerSecond Forecast::demand(const PoolKinds& shape, const Workload& load) const {
  const Seconds cycle = shape.decode->cycle;
  const Traffic& traffic = curves_.traffic;
  if (traffic.span) {
    const Seconds span = *traffic.span / (1 + question_.headroom);
    return *traffic.rate * kLeastShareCarried * (*traffic.span / (span + cycle));
  }
  return load.rate ? *load.rate * load.mean_turns() : *load.concurrency / cycle;
}

// By square-root staffing, so that images seldom queue. The winner's pools are shrunk afterwards.
int Forecast::encoders_for(PerSecond requests) const {
  if (curves_.encoder_capacity == PerSecond()) return 0;
  const double busy = requests / curves_.encoder_capacity;
  return static_cast<int>(std::min<double>(std::ceil(busy + std::sqrt(busy) / 2), kMostGpus));
}

double Forecast::merit(const PoolKinds& shape, Division division) const {
  const Workload& load = question_.load;
  if (!load.has_arrivals())
    return requests_within(shape, division.room).value() * division.replicas / load.mean_turns();
  const PerSecond requests = demand(shape, load.times(1 + question_.headroom));
  double gpus = encoders_for(requests);
  for (const WorkerKind* kind : {shape.decode, shape.prefill}) {
    if (kind != nullptr) gpus += std::ceil(requests / kind->expected) * kind->width();
  }
  return 1 / gpus;
}

PerSecond Forecast::most_rate(const PoolKinds& shape, const Deployment& deployment) const {
  PerSecond most = shape.decode->most * deployment.decoding().pool.workers;
  if (shape.prefill != nullptr) most = std::min(most, shape.prefill->most * deployment.entry().pool.workers);
  return most * deployment.replicas / question_.load.mean_turns();
}

// Many narrow workers with a crowd of requests gain little from sharing it, and cost less to simulate in
// small replicas.
std::vector<Division> Forecast::divisions(const std::vector<PoolKinds>& shapes, bool is_rough) const {
  std::vector<Division> divisions = divisions_of(question_.budget(), system_, question_, is_rough);
  if (divisions.empty() || question_.survives != Part::none) return divisions;
  const auto [replicas, room] = divisions.back();
  const auto promise = [whole = room](const PoolKinds& shape) { return requests_within(shape, whole); };
  const PoolKinds& leader = *std::ranges::max_element(shapes, {}, promise);
  const double crowds = promise(leader) * leader.decode->cycle / kCrowd;
  const auto loses_little = [&, whole = room](int parts) {
    return whole % parts == 0 &&
           requests_within(leader, whole / parts) * parts >=
               promise(leader) * (is_rough || crowds > kThrong ? kRoughlyAsMuch : kAsMuch);
  };
  int parts = static_cast<int>(
      std::min(crowds, room / std::max(kFewestGpus, kFewestOfEach * leader.with(1, 1, 1).gpus())));
  while (parts > 1 && !loses_little(parts)) --parts;
  if (parts <= 1) return divisions;
  std::erase_if(divisions, [most = room / parts](Division each) { return each.room >= most; });
  divisions.push_back({replicas * parts, room / parts});
  return divisions;
}

}  // namespace racktwin
