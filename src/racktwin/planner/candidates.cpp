#include "racktwin/planner/candidates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "racktwin/core/parallel.hpp"
#include "racktwin/placement/placement.hpp"

namespace racktwin {
namespace {

// One copy has any pool ratio within a rack's worth of GPUs, and beyond that a single decode worker.
constexpr int kLargestMixedCopy = 72;
constexpr int kLargestCopy = 576;
// Prefill pools are tried at about these loads: more workers buy a shorter queue.
constexpr double kPrefillLoads[] = {1.0, 0.85, 0.6, 0.3};
// Over what an aggregated worker would do with all its prompts in full steps.
constexpr double kAggregatedOptimism = 1.03;

float narrowed(Seconds time) {
  return static_cast<float>(time.value());
}

std::optional<Scored> best_among(const std::vector<Candidate>& family, const Merit& merit) {
  std::optional<Scored> best;
  for (const Candidate& candidate : family) {
    const std::optional<Score> score = merit(candidate);
    if (score && (!best || best->is_worse_than({*score, candidate}))) best = {*score, candidate};
  }
  return best;
}

}  // namespace

CandidateSpace::CandidateSpace(const Service& service, const PlanQuestion& question)
    : question_(&question),
      gpus_per_domain_(service.platform.system.gpus_per_domain()),
      budget_(question.budget()),
      kinds_(worker_kinds(service, question)),
      most_copies_(kLargestCopy + 1) {
  for (int gpus = 1; gpus <= kLargestCopy; ++gpus) {
    const Pool block{1, {.dp = gpus}};
    most_copies_[gpus] = gpus <= gpus_per_domain_
                             ? copies_that_fit({&block, 1}, question.usable, gpus_per_domain_)
                             : budget_ / gpus;
  }
}

Screening CandidateSpace::screen(const Merit& merit) const {
  std::vector<Screening> by_curve(kinds_.decode.size());
  parallel_for(by_curve.size(), [&](std::size_t decode) {
    Screening screening;
    std::vector<Candidate> family;
    for (std::size_t point = 0; point < kinds_.decode[decode].points.size(); ++point) {
      family.clear();
      add_family(family, {static_cast<std::uint16_t>(decode), static_cast<std::uint16_t>(point)});
      screening.evaluated += std::ssize(family);
      if (const auto leader = best_among(family, merit)) screening.leaders.push_back(*leader);
    }
    by_curve[decode] = std::move(screening);
  });
  Screening all;
  all.leaders.reserve(std::transform_reduce(by_curve.begin(), by_curve.end(), std::size_t{0}, std::plus(),
                                            [](const Screening& each) { return each.leaders.size(); }));
  for (const Screening& each : by_curve) {
    all.leaders.insert(all.leaders.end(), each.leaders.begin(), each.leaders.end());
    all.evaluated += each.evaluated;
  }
  return all;
}

std::vector<Candidate> CandidateSpace::family_of(const Candidate& member) const {
  std::vector<Candidate> family;
  add_family(family, {member.decode, member.point});
  return family;
}

void CandidateSpace::add_family(std::vector<Candidate>& found, Candidate shape) const {
  const DecodeCurve& curve = kinds_.decode[shape.decode];
  shape.tpot_s = narrowed(curve.points[shape.point].tpot);
  if (curve.is_aggregated()) {
    add_aggregated(found, shape);
    return;
  }
  const int width = curve.settings.pool.gpus();
  for (; shape.decode_workers == 1 || shape.decode_workers * width < kLargestMixedCopy;
       ++shape.decode_workers)
    add_split(found, shape);
}

void CandidateSpace::add_aggregated(std::vector<Candidate>& found, Candidate shape) const {
  const DecodeCurve& curve = kinds_.decode[shape.decode];
  const DecodePoint& point = curve.points[shape.point];
  shape.copies = most_copies_[curve.settings.pool.gpus()];
  if (shape.copies == 0) return;
  shape.clients = point.batch;
  shape.requests_per_s = static_cast<float>(shape.copies * point.requests.value());
  shape.ttft_s = narrowed(point.ttft);
  shape.optimism = static_cast<float>(kAggregatedOptimism * point.bunching_gain);
  found.push_back(shape);
}

// Decode sets the rate. The clients are its slots, and those that Little's law puts in prefill.
void CandidateSpace::add_split(std::vector<Candidate>& found, Candidate shape) const {
  const DecodeCurve& decode = kinds_.decode[shape.decode];
  const DecodePoint& point = decode.points[shape.point];
  const int decode_gpus = shape.decode_workers * decode.settings.pool.gpus();
  const int most_gpus = std::min(shape.decode_workers == 1 ? kLargestCopy : kLargestMixedCopy, budget_);
  const PerSecond rate = point.requests * shape.decode_workers;
  const int slots = point.batch * shape.decode_workers;
  for (const PrefillCurve& prefill : kinds_.prefill) {
    const int width = prefill.settings.pool.gpus();
    // The curves come narrowest first.
    if (decode_gpus + width > most_gpus) return;
    shape.prefill = static_cast<std::uint16_t>(&prefill - kinds_.prefill.data());
    const double busy_workers = rate / prefill.capacity();
    int tried = 0;
    for (const double load : kPrefillLoads) {
      const double needed = std::ceil(busy_workers / load);
      if (decode_gpus + needed * width > most_gpus) break;
      const int workers = static_cast<int>(needed);
      if (std::exchange(tried, workers) == workers) continue;
      shape.copies = most_copies_[decode_gpus + workers * width];
      // Twice the workers in half the copies is the same deployment.
      if (shape.copies == 0 || std::gcd(workers, int{shape.decode_workers}) > 1) continue;
      const Seconds ttft = prefill.ttft_at(rate / workers);
      shape.prefill_workers = static_cast<std::uint16_t>(workers);
      shape.clients = slots + static_cast<int>(std::min(rate * ttft, 1.0 * kMostClients));
      const Seconds cycle = slots / rate + prefill.overhead + prefill.points.front().latency;
      shape.requests_per_s = static_cast<float>(shape.copies * std::min(rate, shape.clients / cycle).value());
      shape.ttft_s =
          narrowed(std::max(prefill.overhead + prefill.tail_latency, (shape.clients - slots) / rate));
      shape.optimism = static_cast<float>(1.015 + std::min(0.25 * (ttft / cycle), 0.05));
      found.push_back(shape);
    }
  }
}

Deployment CandidateSpace::one_copy(const Candidate& candidate) const {
  const DecodeCurve& curve = kinds_.decode[candidate.decode];
  Deployment deployment{{curve.settings}};
  deployment.decoding().pool.workers = candidate.decode_workers;
  deployment.decoding().max_batch =
      question_->limits.decode_max_batch.value_or(curve.points[candidate.point].batch);
  if (candidate.prefill_workers > 0) {
    deployment.pools.insert(deployment.pools.begin(), kinds_.prefill[candidate.prefill].settings);
    deployment.entry().pool.workers = candidate.prefill_workers;
  }
  return deployment;
}

int CandidateSpace::seated_copies(const Candidate& candidate) const {
  return copies_that_fit(one_copy(candidate).shapes(), question_->usable, gpus_per_domain_);
}

Plan CandidateSpace::plan_of(const Candidate& candidate, int copies) const {
  Plan plan{one_copy(candidate), question_->load};
  (plan.deployment.is_split() ? plan.deployment.replicas : plan.deployment.decoding().pool.workers) = copies;
  const double pausing =
      candidate.requests_per_s / static_cast<double>(candidate.copies) * traffic().pause.value();
  const double clients = (candidate.clients + std::floor(pausing)) * copies;
  plan.load.concurrency = static_cast<int>(std::min<double>(clients, kMostRequests));
  return plan;
}

}  // namespace racktwin
