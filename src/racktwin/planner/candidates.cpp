#include "racktwin/planner/candidates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "racktwin/core/parallel.hpp"
#include "racktwin/sharding/placement.hpp"

namespace racktwin {
namespace {

// One copy has any pool ratio within a rack's worth of GPUs, and beyond that a single decode worker.
constexpr int kLargestMixedCopy = 72;
constexpr int kLargestCopy = 576;
// Prefill pools are tried at about these loads: more workers buy a shorter queue.
constexpr double kPrefillLoads[] = {1.0, 0.85, 0.6, 0.3};

float narrowed(Seconds time) {
  return static_cast<float>(time.value());
}

}  // namespace

CandidateSpace::CandidateSpace(const Service& service, const PlanQuestion& question)
    : question_(&question),
      gpus_per_domain_(service.platform.system.gpus_per_domain()),
      traffic_(traffic_of(question, service.model)) {
  const int budget = std::reduce(question.usable.begin(), question.usable.end());
  curves_ = work_out_curves(service, question, traffic_, budget);
  most_copies_.resize(kLargestCopy + 1);
  for (int gpus = 1; gpus <= kLargestCopy; ++gpus) {
    const Pool block{1, {.dp = gpus}};
    most_copies_[gpus] = gpus <= gpus_per_domain_
                             ? copies_that_fit({&block, 1}, question.usable, gpus_per_domain_)
                             : budget / gpus;
  }

  std::vector<std::vector<Candidate>> found(curves_.decode.size());
  parallel_for(found.size(), [&](std::size_t at) {
    const auto decode = static_cast<std::uint16_t>(at);
    const DecodeCurve& curve = curves_.decode[at];
    if (!curve.is_aggregated) {
      found[at] = split_candidates(decode);
      return;
    }
    const int copies = most_copies_[curve.settings.pool.gpus()];
    for (std::size_t index = 0; copies > 0 && index < curve.points.size(); ++index) {
      const DecodePoint& point = curve.points[index];
      found[at].push_back({.decode = decode,
                           .point = static_cast<std::uint16_t>(index),
                           .copies = copies,
                           .clients = point.batch,
                           .requests_per_s = static_cast<float>(copies * point.requests.value()),
                           .ttft_s = narrowed(point.ttft),
                           .tpot_s = narrowed(point.tpot),
                           .latitude = static_cast<float>(std::min(1.2 * point.bunching_gain, 1.8))});
    }
  });
  candidates_.reserve(
      std::transform_reduce(found.begin(), found.end(), std::size_t{0}, std::plus(), std::ranges::size));
  for (auto& some : found) std::ranges::copy(std::exchange(some, {}), std::back_inserter(candidates_));
}

std::vector<Candidate> CandidateSpace::split_candidates(std::uint16_t decode) const {
  const DecodeCurve& curve = curves_.decode[decode];
  const int width = curve.settings.pool.gpus();
  std::vector<Candidate> found;
  for (std::uint16_t workers = 1; workers == 1 || workers * width < kLargestMixedCopy; ++workers) {
    for (std::size_t prefill = 0; prefill < curves_.prefill.size(); ++prefill) {
      add_split(
          found,
          {.decode = decode, .prefill = static_cast<std::uint16_t>(prefill), .decode_workers = workers});
    }
  }
  return found;
}

// Decode sets the rate. The clients are its slots, and those that Little's law puts in prefill.
void CandidateSpace::add_split(std::vector<Candidate>& found, Candidate shape) const {
  const DecodeCurve& decode = curves_.decode[shape.decode];
  const PrefillCurve& prefill = curves_.prefill[shape.prefill];
  const int decode_gpus = shape.decode_workers * decode.settings.pool.gpus();
  const int most_workers = ((shape.decode_workers == 1 ? kLargestCopy : kLargestMixedCopy) - decode_gpus) /
                           prefill.settings.pool.gpus();
  for (const DecodePoint& point : decode.points) {
    shape.point = static_cast<std::uint16_t>(&point - decode.points.data());
    const PerSecond rate = point.requests * shape.decode_workers;
    if (rate / prefill.capacity() > most_workers) return;
    int tried = 0;
    for (const double load : kPrefillLoads) {
      const int workers = static_cast<int>(std::ceil(rate / prefill.capacity() / load));
      if (workers > most_workers || std::exchange(tried, workers) == workers) continue;
      shape.copies = most_copies_[decode_gpus + workers * prefill.settings.pool.gpus()];
      // Twice the workers in half the copies is the same deployment.
      if (shape.copies == 0 || std::gcd(workers, int{shape.decode_workers}) > 1) continue;
      const Seconds ttft = prefill.ttft_at(rate / workers);
      const int slots = point.batch * shape.decode_workers;
      shape.prefill_workers = static_cast<std::uint16_t>(workers);
      shape.clients = slots + static_cast<int>(std::min(rate * ttft, 1.0 * kMostClients));
      const Seconds cycle = slots / rate + prefill.overhead + prefill.points.front().latency;
      shape.requests_per_s = static_cast<float>(shape.copies * std::min(rate, shape.clients / cycle).value());
      shape.ttft_s =
          narrowed(std::max(prefill.overhead + prefill.tail_latency, (shape.clients - slots) / rate));
      shape.tpot_s = narrowed(point.tpot);
      shape.latitude = static_cast<float>(1.015 + std::min(0.25 * (ttft / cycle), 0.05));
      found.push_back(shape);
    }
  }
}

Deployment CandidateSpace::one_copy(const Candidate& candidate) const {
  const DecodeCurve& curve = curves_.decode[candidate.decode];
  Deployment deployment{.decode = curve.settings};
  deployment.decode.pool.workers = candidate.decode_workers;
  deployment.decode.max_batch =
      question_->limits.decode_max_batch.value_or(curve.points[candidate.point].batch);
  if (candidate.prefill_workers > 0) {
    deployment.prefill = curves_.prefill[candidate.prefill].settings;
    deployment.prefill->pool.workers = candidate.prefill_workers;
  }
  return deployment;
}

int CandidateSpace::seated_copies(const Candidate& candidate) const {
  return copies_that_fit(one_copy(candidate).pools(), question_->usable, gpus_per_domain_);
}

Plan CandidateSpace::plan_of(const Candidate& candidate, int copies) const {
  Plan plan{one_copy(candidate), question_->load};
  (plan.deployment.prefill ? plan.deployment.replicas : plan.deployment.decode.pool.workers) = copies;
  const double pausing =
      candidate.requests_per_s / static_cast<double>(candidate.copies) * traffic_.pause.value();
  const double clients = (candidate.clients + std::floor(pausing)) * copies;
  plan.load.concurrency = static_cast<int>(std::min<double>(clients, kMostRequests));
  return plan;
}

}  // namespace racktwin
