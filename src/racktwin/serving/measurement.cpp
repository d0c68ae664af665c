#include "racktwin/serving/measurement.hpp"

#include <algorithm>
#include <utility>

namespace racktwin {

StepTime PoolActivity::work() const {
  StepTime sum = decode_only.work;
  sum.add(with_prefill.work);
  return sum;
}

void Measurement::scale(double times) {
  for (double* count :
       {&submitted, &completed, &within_targets, &resumed, &unsent, &input_tokens, &output_tokens,
        &image_tokens, &adapter_loads, &preemptions, &blocks, &hit_blocks, &backlog, &most_waiting}) {
    *count *= times;
  }
  for (double& count : rejected) count *= times;
  for (double& count : hit_tokens) count *= times;
  running_time *= times;
  waiting_time *= times;
  for (PoolActivity& pool : by_role) {
    for (Seconds& time : pool.blocked) time *= times;
    pool.full_step_tokens *= times;
    for (PoolActivity::Steps* steps : {&pool.decode_only, &pool.with_prefill}) {
      const PoolActivity::Steps one = *steps;
      *steps = {one.count * times, one.tokens * times, one.time * times};
      steps->work.add(one.work, times);
    }
  }
}

std::optional<Seconds> statistic(const Histogram& times, std::optional<double> percentile) {
  if (times.empty()) return std::nullopt;
  return percentile ? times.quantile(*percentile / 100) : times.mean();
}

double target_ratio(const Measurement& measurement, const Targets& targets) {
  const auto ratio = [](const Histogram& times, const std::optional<Target>& target) {
    return target ? statistic(times, target->percentile).value_or(Seconds()) / target->limit : 0.0;
  };
  return std::max(ratio(measurement.ttft, targets.ttft), ratio(measurement.tpot, targets.tpot));
}

std::optional<Seconds> tpot_of(const Request& request, Instant finished) {
  if (request.arrival.output < 2) return std::nullopt;
  return (finished - request.first_token) / (request.arrival.output - 1);
}

Recorder::Recorder(Targets targets, Window* window)
    : targets_(targets),
      window_(window),
      phase_(window == nullptr || window->is_open_at_first() ? Phase::measuring : Phase::warming_up) {}

void Recorder::begin_another_run() {
  phase_ = Phase::warming_up;
  has_news_ = false;
  earlier_runs_ = result_.duration;
}

void Recorder::time_passed(Instant from, Instant until, Population population) {
  population_ = population;
  if (std::exchange(has_news_, false)) {
    if (phase_ == Phase::measuring && window_->closes(result_)) phase_ = Phase::done;
    if (phase_ == Phase::warming_up && window_->opens(population)) {
      phase_ = Phase::measuring;
      start_ = from;
    }
  }
  if (phase_ != Phase::measuring) return;
  result_.running_time += (until - from) * population.running;
  result_.waiting_time += (until - from) * population.waiting;
  result_.most_waiting = std::max<double>(result_.most_waiting, population.waiting);
}

void Recorder::stepped(const StepRecord& record) {
  constexpr double kStepCost = 0.25;
  result_.simulated += kStepCost;
  if (phase_ != Phase::measuring) return;
  const Seconds time = record.end - std::max(record.start, start_);
  const double steps = record.start < start_ ? time / record.round.period : record.steps;
  PoolActivity& pool = result_.by_role[static_cast<std::size_t>(record.role)];
  PoolActivity::Steps& kind = record.batch.prefill_tokens > 0 ? pool.with_prefill : pool.decode_only;
  kind.count += steps;
  kind.tokens += steps * record.batch.tokens();
  kind.time += time;
  kind.work.add(record.round.work, steps);
  pool.blocked[static_cast<std::size_t>(record.blocked)] += time;
  if (record.blocked != Blocked::nothing) pool.full_step_tokens += steps * record.batch.worker_tokens;
  if (record.decoding == 0) return;
  result_.itl.add(record.first_gap, record.decoding);
  if (steps > 1) result_.itl.add(record.round.period, record.decoding * (steps - 1));
}

void Recorder::submitted(const Request& /*request*/, Instant now) {
  ++result_.simulated;
  if (phase_ != Phase::measuring) return;
  ++result_.submitted;
  result_.backlog = population_.waiting;
  last_arrival_ = now;
}

void Recorder::completed(const Request& request, Instant now) {
  has_news_ = window_ != nullptr;
  if (phase_ == Phase::warming_up) window_->warmed_by(request);
  if (phase_ != Phase::measuring) return;
  ++result_.completed;
  result_.duration = earlier_runs_ + (now - start_);
  result_.drain = now - last_arrival_;
  result_.input_tokens += request.arrival.input;
  result_.output_tokens += request.arrival.output;
  result_.image_tokens += request.arrival.visual.tokens;
  result_.adapter_loads += request.adapter_loads;
  result_.longest = {std::max(result_.longest.input, request.arrival.input),
                     std::max(result_.longest.output, request.arrival.output)};
  result_.preemptions += request.preemptions;
  result_.blocks += static_cast<double>(request.arrival.blocks.size());
  result_.hit_blocks += request.hit_blocks;
  for (std::size_t tier = 0; tier < kTiers; ++tier) result_.hit_tokens[tier] += request.hit_tokens[tier];

  const Seconds ttft = request.first_token - request.sent;
  const std::optional<Seconds> tpot = tpot_of(request, now);
  result_.e2e.add(now - request.sent);
  if (request.head_start > 0) {
    ++result_.resumed;
    return;
  }
  result_.ttft.add(ttft);
  if (tpot) result_.tpot.add(*tpot);
  const bool is_late = targets_.ttft && ttft > targets_.ttft->limit;
  const bool is_slow = targets_.tpot && tpot && *tpot > targets_.tpot->limit;
  if (!is_late && !is_slow) ++result_.within_targets;
}

void Recorder::rejected(const Request& /*request*/, Rejection reason, Instant now) {
  if (reason == Rejection::lost) {
    result_.duration = now - start_;
    result_.drain = now - last_arrival_;
  }
  ++result_.rejected[static_cast<std::size_t>(reason)];
}

}  // namespace racktwin
