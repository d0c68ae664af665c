#include "racktwin/planner/kinds.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace racktwin {
namespace {

// The margins come from comparing closed forms with simulations. An aggregated worker's forms are rougher for
// how a request's time divides than for its sum.
constexpr double kRateOptimism = 1.03;
constexpr double kSplitLatencyOptimism = 1.05;
constexpr double kAggregatedTtftOptimism = 1.5;
constexpr double kAggregatedTpotOptimism = 1.2;
// Arrivals come in bursts, so the batch limit lies this far above the batch that meets the TPOT target.
constexpr int kBatchSlack = 2;
// Queues keep a prefill pool about this far below its capacity.
constexpr double kUsualPrefillLoad = 0.9;
constexpr double kUsualTtftShare = 0.7;
constexpr double kUnevenLanes = 1.3;

// At most 1 within the target. A low percentile may lie below the mean.
double share_of(Seconds mean, const std::optional<Target>& target) {
  return target ? mean * (target->percentile.value_or(100) <= 50 ? 0.7 : 1) / target->limit : 0;
}

double point_miss(const DecodePoint& point, const Targets& targets, const Traffic& traffic, double ttft_slack,
                  double tpot_slack) {
  return std::max(share_of(point.ttft, targets.ttft) / ttft_slack,
                  traffic.typical.output > 1 ? share_of(point.tpot, targets.tpot) / tpot_slack : 0);
}

double lone_miss(const PrefillCurve& curve, const Targets& targets) {
  return share_of(curve.overhead + curve.tail_latency, targets.ttft);
}

// The share of its capacity at which a prefill worker's queue takes up the rest of the TTFT target.
double usual_load(const PrefillCurve& curve, const Targets& targets, const EngineTiming& timing) {
  // A lone server's mean wait is S u / 2(1 - u). Lanes step together, so they add half a step at any load.
  const bool has_lanes = curve.settings.pool.layout.dp > 1;
  const double waited = has_lanes ? 0.5 : 0;
  const double rest =
      1 - std::min(0.99, share_of(curve.overhead + curve.tail_latency * (1 + waited), targets.ttft));
  const double slack = 2 * rest / (share_of(curve.tail_latency, targets.ttft) + 1e-9);
  const double load = std::min(kUsualPrefillLoad, std::sqrt(slack / (1 + slack)));
  // Lanes keep equally busy only in full steps, and a prompt then waits for those that are launched.
  const Seconds behind_full_steps = curve.points.back().latency * (1 + waited + timing.lookahead_steps);
  return load / (has_lanes ? std::clamp(share_of(behind_full_steps, targets.ttft) / kUsualTtftShare, 1.0,
                                        kUnevenLanes)
                           : 1);
}

// The curve's points, with batches about 3% apart.
std::vector<DecodePoint> refined(const DecodeCurve& curve) {
  constexpr double kFineStep = 0.03;
  const int lanes = curve.settings.pool.layout.dp;
  std::vector points = {curve.points.front()};
  for (const DecodePoint& next : std::span(curve.points).subspan(1)) {
    const DecodePoint last = points.back();
    const int step = lanes * std::max(1, static_cast<int>(kFineStep * last.batch / lanes));
    for (int batch = last.batch + step; batch < next.batch; batch += step)
      points.push_back(between(last, next, batch));
    points.push_back(next);
  }
  return points;
}

void add_decode_kinds(std::vector<WorkerKind>& kinds, const DecodeCurve& curve, const Traffic& traffic,
                      const Targets& targets, const FixedLimits& limits) {
  const double ttft_slack = curve.is_aggregated() ? kAggregatedTtftOptimism : 1;
  const double tpot_slack = curve.is_aggregated() ? kAggregatedTpotOptimism : kSplitLatencyOptimism;
  WorkerKind kind{curve.settings};
  int batch = curve.points.front().batch;
  const std::vector<DecodePoint> points = refined(curve);
  for (const DecodePoint& point : points) {
    const Seconds life = point.batch / point.requests;
    // With both a rate and clients, the clients must come back in time to send it.
    const bool keeps_clients_busy = traffic.rate && traffic.clients &&
                                    life + traffic.pause > tpot_slack * *traffic.clients / *traffic.rate;
    if (keeps_clients_busy || point_miss(point, targets, traffic, ttft_slack, tpot_slack) > 1) continue;
    kind.most = std::max(kind.most, point.requests * point.bunching_gain * kRateOptimism);
    kind.cycle = life + traffic.pause + (targets.ttft ? 1.5 * targets.ttft->limit : 0.25 * life + kSecond);
    if (point_miss(point, targets, traffic, 1, 1) > 1) continue;
    kind.expected = std::max(kind.expected, point.requests);
    batch = point.batch;
  }
  if (kind.most == PerSecond()) return;
  kind.is_doubtful = kind.expected == PerSecond();
  if (kind.is_doubtful) kind.expected = curve.points.front().requests / 2;
  // The next point's batch is larger by up to a request on each rank, which the margin must cover.
  const auto next = std::ranges::upper_bound(points, kind.most, {}, &DecodePoint::requests);
  if (!curve.is_aggregated() && next != points.end() && next->batch < 16 * curve.settings.pool.layout.dp)
    kind.most = next->requests;

  const int loose =
      std::min(curve.points.back().batch, kBatchSlack * batch + 8 * curve.settings.pool.layout.dp);
  kind.settings.max_batch = limits.decode_max_batch.value_or(loose);
  kinds.push_back(kind);
  // A tight limit trades the slowest tokens for a wait before the first.
  if (limits.decode_max_batch || !targets.tpot || loose == batch) return;
  if (!targets.tpot->percentile && (!traffic.clients || traffic.sessions)) return;
  kind.settings.max_batch = batch;
  kinds.push_back(kind);
}

}  // namespace

// Once each request has a worker to itself, more do not help. Routers that follow caches get there later.
void WorkerKind::fell_short(int workers, PerSecond requests, double workers_each) {
  constexpr double kIdleWorkersEach = 4;
  failures.emplace_back(workers, requests);
  if (workers_each >= (is_doubtful ? 1 : kIdleWorkersEach)) most = requests / (2.0 * kMostGpus);
}

// A pool that fell short would also do so with the same load on each of fewer workers.
int WorkerKind::fewest_for(PerSecond requests) const {
  double fewest = std::ceil(requests / most);
  for (const auto& [workers, failed_at] : failures)
    fewest = std::max(fewest, std::floor(workers * std::min(1.0, requests / failed_at)) + 1);
  return static_cast<int>(std::clamp<double>(fewest, 1, 2.0 * kMostGpus / width()));
}

WorkerKinds kinds_within(const Service& service, const WorkerCurves& curves, const Targets& targets,
                         const FixedLimits& limits) {
  WorkerKinds kinds;
  for (const DecodeCurve& curve : curves.decode)
    add_decode_kinds(kinds.decode, curve, curves.traffic, targets, limits);
  for (const PrefillCurve& curve : curves.prefill) {
    const double miss = lone_miss(curve, targets);
    if (miss > kSplitLatencyOptimism) continue;
    kinds.prefill.push_back({curve.settings,
                             curve.capacity() * usual_load(curve, targets, service.platform.engine.timing),
                             curve.capacity() * kRateOptimism});
  }
  for (std::vector<WorkerKind>* role : {&kinds.decode, &kinds.prefill}) {
    for (WorkerKind& kind : *role) kind.is_tried = is_tried(service, kind.settings);
  }
  for (WorkerKind& kind : kinds.decode)
    kind.needs_equal_stages = std::ranges::count(curves.needs_equal_stages, kind.settings.pool.layout) > 0;
  return kinds;
}

double least_miss(const WorkerCurves& curves, const Targets& targets) {
  double least = std::numeric_limits<double>::infinity();
  double prefill = least;
  for (const PrefillCurve& curve : curves.prefill) prefill = std::min(prefill, lone_miss(curve, targets));
  for (const DecodeCurve& curve : curves.decode)
    least = std::min(least, std::max(point_miss(curve.points.front(), targets, curves.traffic, 1, 1),
                                     curve.is_aggregated() ? 0 : prefill));
  return least;
}

}  // namespace racktwin
