#include "racktwin/planner/curves.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/parallel.hpp"
#include "racktwin/planner/layouts.hpp"

namespace racktwin {
namespace {

constexpr int kLargestLaneBatch = 4096;
// Each batch that is tried is this much larger than the last, or larger by one.
constexpr double kBatchStep = 1.03;
constexpr int kSmallStepBudget = 2048;
constexpr int kLargeStepBudget = 16'384;

Seconds intake_time(const Service& service, int input) {
  const EngineTiming& timing = service.platform.engine.timing;
  return timing.intake_request_ms * kMillisecond + timing.intake_token_us * input * kMicrosecond;
}

Seconds front_end_time(const Service& service, int input) {
  return intake_time(service, input) + service.platform.engine.timing.request_ms * kMillisecond;
}

// `prompts` prompts of `tokens` new tokens, on `lanes` lanes, in chunks of at most `room` for each lane.
struct Prefilling {
  Batch batch;  // a mean step
  double steps = 1;
};

Prefilling prefilling(Batch batch, double prompts, double tokens, double cached, double room, int lanes) {
  const double on_lane = std::max(1.0, prompts / lanes);
  const double steps = std::ceil(on_lane * tokens / room);
  const double chunk = std::min(tokens, on_lane * tokens / steps);
  batch.add_prefill(chunk, cached + (tokens - chunk) / 2, true, on_lane * tokens / steps / chunk);
  batch.worker_tokens += prompts * tokens / steps;
  return {batch, steps};
}

// A closed loop sends as many prompts in each decode step as requests finish in it. They are taken to come
// at random, so that some share a step.
std::optional<DecodePoint> with_prefill(const WorkerModel& worker, const Traffic& traffic,
                                        const Batch& decoding, double life) {
  const Service& service = worker.service();
  const int lanes = worker.layout().dp;
  const bool mixes = service.platform.engine.scheduler.mixes_prefill_and_decode;
  const double batch = decoding.decode_sequences * lanes;
  const double tokens = traffic.typical.input - traffic.cached;
  const double room = worker.round_tokens() - (mixes ? decoding.tokens() : 0);
  if (room < 1) return std::nullopt;
  const double chunks = std::ceil(tokens / room);
  const double prompts = batch / (life + chunks) * (mixes ? chunks : 1);
  const EngineTiming& timing = service.platform.engine.timing;
  // Prompts that gather for some steps share one.
  const double gathering = timing.gather_steps(lanes);
  const double share = lanes == 1 && mixes && chunks > 1
                           ? std::min(1.0, prompts)
                           : 1 / (gathering / (mixes ? chunks : 1) - 1 / std::expm1(-prompts));
  const double each = mixes ? tokens / chunks : tokens;
  const Prefilling step = prefilling(mixes ? decoding : Batch(), prompts / share, each,
                                     traffic.cached + (tokens - each) / 2, room, lanes);
  // Beyond this, more clients only queue.
  if (mixes && batch > lanes && prompts / lanes * each > room) return std::nullopt;

  const Round round = worker.round_of(step.batch);
  const Seconds prefill_time = round.period * step.steps;
  const Seconds decode_step = worker.round_of(decoding).period;
  const Seconds mean_step = share * prefill_time + (mixes ? 1 - share : 1) * decode_step;
  const Seconds unseen = batch > 1 ? (timing.lookahead_steps + gathering / 2) * decode_step : Seconds();
  const Seconds ttft = front_end_time(service, traffic.typical.input) + unseen +
                       (mixes ? chunks * round.period : prefill_time);
  // A request's own prefill does not interrupt its decoding.
  const Seconds own_step = mean_step - (mean_step - decode_step) / batch;
  const PerSecond requests =
      std::min(batch / (ttft + life * own_step), 1 / intake_time(service, traffic.typical.input));
  const Prefilling bunched =
      prefilling(mixes ? decoding : Batch(), batch, tokens, traffic.cached, room, lanes);
  const Seconds stall =
      bunched.steps * (worker.round_of(bunched.batch).period - (mixes ? decode_step : Seconds()));
  const double gain = own_step / (decode_step + stall / std::max(life, 1.0) * (1 - 1 / batch));
  return DecodePoint{static_cast<int>(batch), own_step / service.options.accept_length(), ttft, requests,
                     std::max(gain, 1.0)};
}

// Once prompts fill every step, further clients only cover the time that requests spend outside the
// scheduler.
void add_queueing_points(std::vector<DecodePoint>& points, const Service& service, int input) {
  if (points.empty()) return;
  const DecodePoint full = points.back();
  const Seconds cycle = full.batch / full.requests;
  const Seconds outside = std::min(full.ttft, 0.75 * cycle);
  const PerSecond most = std::min(full.batch / (cycle - outside), 1 / intake_time(service, input));
  for (const double times : {1.25, 1.5, 2.0, 3.0, 4.0, 6.0}) {
    const int batch = static_cast<int>(std::ceil(full.batch * times));
    const PerSecond requests = std::min(most, batch / cycle);
    if (batch > points.back().batch)
      points.push_back(
          {batch, full.tpot, full.ttft + batch / requests - cycle, requests, full.bunching_gain});
  }
}

std::vector<DecodePoint> decode_points(const WorkerModel& worker, const Traffic& traffic) {
  const bool is_aggregated = worker.role() == WorkerRole::aggregated;
  const int lanes = worker.layout().dp;
  const double accept = worker.service().options.accept_length();
  const double life = std::ceil((traffic.typical.output - 1) / accept);
  const int most = worker.most_running(traffic.typical.input - (is_aggregated ? traffic.shared : 0),
                                       traffic.typical.output) /
                   lanes;
  std::vector<DecodePoint> points;
  for (int batch = 1; batch <= most;
       batch = std::clamp(static_cast<int>(batch * kBatchStep), batch + 1, std::max(most, batch + 1))) {
    Batch decoding{.decode_sequences = 1.0 * batch,
                   .decode_context = batch * (traffic.typical.input + traffic.typical.output / 2.0),
                   .decode_queries = worker.decode_queries()};
    decoding.worker_tokens = decoding.tokens() * lanes;
    if (!is_aggregated) {
      const Seconds period = worker.round_of(decoding).period;
      points.push_back({batch * lanes, period / accept, Seconds(), batch * lanes / (life * period)});
    } else if (const auto point = with_prefill(worker, traffic, decoding, life)) {
      points.push_back(*point);
    } else {
      add_queueing_points(points, worker.service(), traffic.typical.input);
      break;
    }
  }
  return points;
}

PrefillCurve prefill_curve(const WorkerModel& worker, const PoolSettings& settings, const Traffic& traffic) {
  const Service& service = worker.service();
  const int lanes = worker.layout().dp;
  const double tokens = traffic.typical.input - traffic.cached;
  const double room = worker.round_tokens();
  const auto point = [&](double prompts, double new_tokens) {
    const Prefilling step = prefilling({}, prompts, new_tokens, traffic.cached, room, lanes);
    const Round round = worker.round_of(step.batch);
    return PrefillPoint{
        round.period * step.steps + round.drain,
        std::min(prompts / (round.period * step.steps), 1 / intake_time(service, traffic.typical.input))};
  };
  PrefillCurve curve{.settings = settings,
                     .tail_latency = point(1, traffic.tail_input).latency,
                     .overhead = front_end_time(service, traffic.typical.input) +
                                 service.platform.engine.timing.handoff_ms * kMillisecond +
                                 worker.handoff_time(worker, traffic.typical.input, false)};
  const double on_lane = std::clamp(room / tokens, 1.0, 1.0 * worker.lane_slots());
  const double most =
      std::max(1.0, std::min(on_lane * lanes, 1.0 * worker.most_running(traffic.typical.input, 0)));
  for (double prompts = 1;; prompts = std::min(most, std::max(prompts + 1, std::floor(prompts * 1.25)))) {
    const PrefillPoint next = point(prompts, tokens);
    if (curve.points.empty() || next.requests > curve.capacity()) curve.points.push_back(next);
    if (prompts == most) return curve;
  }
}

bool beats(const PrefillCurve& a, const PrefillCurve& b) {
  const int a_gpus = a.settings.pool.gpus();
  const int b_gpus = b.settings.pool.gpus();
  return b_gpus % a_gpus == 0 && a.capacity() / a_gpus >= b.capacity() / b_gpus &&
         a.tail_latency <= b.tail_latency * 1.1;
}

std::vector<std::optional<int>> step_budgets(std::optional<int> fixed, std::initializer_list<int> others) {
  std::vector budgets = {fixed};
  if (!fixed) budgets.insert(budgets.end(), others.begin(), others.end());
  return budgets;
}

Curves curves_of(const Service& service, const FixedLimits& limits, const Traffic& traffic,
                 const Layout& layout) {
  Curves curves;
  const int length = traffic.typical.input + traffic.typical.output;
  const auto holds_longest = [&](const WorkerModel& worker) {
    return worker.most_running(traffic.longest.input, traffic.longest.output) > 0;
  };
  const auto add_decode = [&](WorkerRole role, std::optional<int> step_tokens) {
    // The batch limit takes memory, so the largest that is tried gives way where the weights leave little.
    for (const int lane_batch : {kLargestLaneBatch, 256, 16}) {
      const PoolSettings settings{
          {1, layout}, limits.decode_max_batch.value_or(lane_batch * layout.dp), step_tokens, role};
      const WorkerModel worker(service, settings, length);
      if (!holds_longest(worker)) continue;
      DecodeCurve curve{settings, role == WorkerRole::aggregated, decode_points(worker, traffic)};
      if (!curve.points.empty()) curves.decode.push_back(std::move(curve));
      return;
    }
  };
  for (const auto budget : step_budgets(limits.decode_max_step_tokens, {kSmallStepBudget}))
    add_decode(WorkerRole::aggregated, budget);
  if (traffic.typical.output == 1) return curves;
  add_decode(WorkerRole::decode, limits.decode_max_step_tokens);
  for (const auto budget :
       step_budgets(limits.prefill_max_step_tokens, {kSmallStepBudget, kLargeStepBudget})) {
    const PoolSettings settings{{1, layout}, limits.prefill_max_batch, budget, WorkerRole::prefill};
    const WorkerModel worker(service, settings, traffic.typical.input);
    if (holds_longest(worker)) curves.prefill.push_back(prefill_curve(worker, settings, traffic));
  }
  return curves;
}

}  // namespace

// A worker that is idle between prompts starts each at once. A busier one batches those that come during a
// step, which wait half of it.
Seconds PrefillCurve::ttft_at(PerSecond rate) const {
  const auto point = std::ranges::lower_bound(points, rate, {}, &PrefillPoint::requests);
  if (point == points.begin()) return overhead + point->latency;
  if (point == points.end()) return overhead + 1.5 * points.back().latency;
  const auto below = point - 1;
  const double between = (rate - below->requests) / (point->requests - below->requests);
  return overhead + 1.5 * (below->latency + (point->latency - below->latency) * between);
}

Curves work_out_curves(const Service& service, const PlanQuestion& question, const Traffic& traffic,
                       int most_gpus) {
  const std::vector<Layout> layouts =
      candidate_layouts(service, most_gpus, traffic.longest.input, question.layouts);
  std::vector<Curves> each(layouts.size());
  parallel_for(layouts.size(),
               [&](std::size_t at) { each[at] = curves_of(service, question.limits, traffic, layouts[at]); });
  Curves all;
  for (Curves& curves : each) {
    std::ranges::move(curves.decode, std::back_inserter(all.decode));
    std::ranges::move(curves.prefill, std::back_inserter(all.prefill));
  }
  std::ranges::stable_sort(all.prefill, {}, [](const PrefillCurve& curve) {
    return std::pair(curve.settings.pool.gpus(), -curve.capacity().value());
  });
  std::vector<PrefillCurve> kept;
  for (PrefillCurve& curve : all.prefill) {
    if (std::ranges::none_of(kept, [&](const PrefillCurve& other) { return beats(other, curve); }))
      kept.push_back(std::move(curve));
  }
  all.prefill = std::move(kept);
  return all;
}

}  // namespace racktwin
