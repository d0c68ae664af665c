#include "racktwin/serving/analytic/curves.hpp"

#include <algorithm>
#include <cmath>

namespace racktwin {
namespace {

// Each batch that is priced is this much larger than the last, or larger by one.
constexpr double kBatchStep = 1.35;
// Once prompts fill every step, clients beyond this many steps' worth only queue.
constexpr double kStepsOfWaitingPrompts = 8;

// In tokens, in the worker's largest tier, while each lane's requests hold `running`.
double idle_room(const WorkerModel& worker, double running) {
  const RankMemory& memory = worker.memory();
  const int gpus = worker.layout().gpus();
  const System& system = worker.service().platform.system;
  const CacheTiers& tiers = worker.service().options.tiers;
  const TierSizes sizes = tier_sizes(tiers, system, gpus, gpus * system.tray.gpus, memory.offloaded);
  const double tokens =
      std::max({memory.cache, sizes.host, sizes.ssd}) / std::max(memory.footprint.per_token(), kByte);
  return tiers.local ? (tokens - running) * worker.layout().dp : 0;
}

// Prompts that start together, spread over the lanes.
struct Prefilling {
  Round round;  // a mean one
  double steps = 1;

  Seconds time() const { return round.period * steps; }
};

// What of a lane's room is filled by prompts of so many tokens. Equal ones that must go in whole leave a
// rest.
double usable_room(const WorkerModel& worker, const Traffic& traffic, double decoding, double tokens) {
  const double room = worker.prefill_room(decoding);
  if (worker.may_chunk(tokens) || traffic.typical.input < traffic.longest.input) return room;
  return std::max(1.0, std::floor(room / tokens)) * tokens;
}

// Of `tokens` new tokens each, in the steps of `beside`.
Prefilling prefilling(const WorkerModel& worker, const Traffic& traffic, double prompts, double tokens,
                      const Batch& beside = {}) {
  // Beside decoding, sessions' few long prompts are most of the work, and seldom come together.
  const int lanes = traffic.sessions && beside.decode_sequences > 0 ? 1 : worker.layout().dp;
  const double on_lane = std::max(1.0, prompts / lanes) * tokens;
  const double steps =
      std::ceil(on_lane / usable_room(worker, traffic, beside.decode_sequences, tokens) - 1e-9);
  const double chunk = std::min(tokens, on_lane / steps);
  // A chunk that has this share of the prompt's other chunks before it.
  const auto round_at = [&](double progress, bool ends) {
    Batch batch = beside;
    batch.add_prefill(chunk, traffic.depth.value_or(traffic.cached) + (tokens - chunk) * progress, ends,
                      on_lane / steps / chunk);
    batch.worker_tokens += prompts * tokens / steps;
    add_encoding(batch, traffic.visual * (on_lane / tokens / steps));
    return worker.round_of(batch);
  };
  Round round = round_at(0.5, true);
  // A pipeline is emptied only by the step in which a prompt ends, which is its slowest.
  if (worker.layout().pp > 1 && chunk < tokens) {
    const Round last = round_at(1, true);
    round.period = round_at(0.5, false).period + (last.period - round_at(1, false).period) * (chunk / tokens);
    round.drain = last.drain;
  }
  return {round, steps};
}

// An aggregated worker in a closed loop. In a cycle each client has one request answered.
class Loop {
 public:
  Loop(const WorkerModel& worker, const Traffic& traffic, int on_lane)
      : worker_(worker),
        traffic_(traffic),
        clients_(on_lane * worker.layout().dp),
        tokens_(traffic.typical.input - traffic.cached),
        life_(static_cast<double>(worker.decode_steps(traffic.typical.output - 1))),
        mixes_(worker.mixes_prefill_and_decode() || life_ == 0) {
    // Prompts that fill every step keep only so many requests decoding.
    double kept = life_ * worker.round_tokens() / (tokens_ + life_ * worker.decode_queries());
    kept = std::min(kept,
                    life_ * usable_room(worker, traffic, std::min<double>(on_lane, kept), tokens_) / tokens_);
    const Batch decoding =
        decoding_batch(worker, traffic, mixes_ ? std::min<double>(on_lane, kept) : on_lane);
    if (mixes_) beside_ = decoding;
    if (life_ > 0) decode_step_ = worker.round_of(decoding).period;
    chunks_ = tokens_ / usable_room(worker, traffic, beside_.decode_sequences, tokens_);
    only_queues_ = mixes_ && on_lane > kept + kStepsOfWaitingPrompts * std::max(1.0, 1 / chunks_);
  }

  bool only_queues() const { return only_queues_; }

  // A new prompt waits out the steps that have been launched, which are full of its neighbours' prompts.
  // Where prefill has steps of its own, all requests end together, and the mean one waits for half of the
  // others.
  DecodePoint bunched() const {
    const Prefilling all = prefilling(worker_, traffic_, clients_, tokens_, beside_);
    const double waited = std::max(1 + worker_.timing().lookahead_steps, mixes_ ? 0 : all.steps / 2);
    const double steps = std::min(all.steps, std::ceil(chunks_) + waited);
    return point(all.steps, all.round.period, std::ceil(chunks_), steps * all.round.period);
  }

  // Prompts come at random, as many in a decode step as requests finish in it. Those that gather while the
  // first waits or runs share its steps.
  DecodePoint scattered() const {
    const double gathering = worker_.gather_steps(clients_);
    const double each_step = clients_ / (life_ + std::ceil(chunks_));
    const double overlap = mixes_ && worker_.layout().dp > 1 ? std::ceil(chunks_) - 1 : 0;
    const double together =
        std::min<double>(clients_, each_step * (gathering + overlap - 1 / std::expm1(-each_step)));
    const Prefilling group = prefilling(worker_, traffic_, together, tokens_, beside_);
    const double waited = clients_ > 1 ? worker_.timing().lookahead_steps + gathering / 2 : 0;
    return point(clients_ / together * group.steps, group.round.period, waited + (mixes_ ? group.steps : 0),
                 waited * decode_step_ + group.time());
  }

 private:
  // A cycle has `prefill_steps` of `period` each. A request's first token takes `steps_to_first` of those
  // that decode, and `time_to_first` in the scheduler.
  DecodePoint point(double prefill_steps, Seconds period, double steps_to_first,
                    Seconds time_to_first) const {
    const Seconds outside = worker_.intake_time(traffic_.typical.input) + worker_.transit_time();
    const double plain_steps = mixes_ ? life_ + steps_to_first - prefill_steps : life_;
    const Seconds cycle = prefill_steps * period + std::max(Seconds(), outside + plain_steps * decode_step_);
    const Seconds left = (cycle - outside - time_to_first) / std::max(life_, 1.0);
    const Seconds step = std::max(decode_step_, mixes_ ? std::min(left, period) : left);
    const Seconds paced = std::max(cycle, clients_ * worker_.intake_time(traffic_.typical.input));
    return {clients_, step / worker_.accept_length(), paced - life_ * step, clients_ / paced};
  }

  const WorkerModel& worker_;
  const Traffic& traffic_;
  int clients_;
  double tokens_;  // of a prompt, that are not cached
  double life_;    // a request's decode steps
  bool mixes_;
  Batch beside_;  // what a step with prefill decodes
  Seconds decode_step_;
  double chunks_ = 1;  // steps that one prompt fills
  bool only_queues_ = false;
};

}  // namespace

Batch decoding_batch(const WorkerModel& worker, const Traffic& traffic, double on_lane) {
  Batch batch{.decode_sequences = on_lane,
              .decode_context = on_lane * (traffic.typical.input + traffic.written),
              .decode_queries = worker.decode_queries()};
  batch.worker_tokens = batch.tokens() * worker.layout().dp;
  return batch;
}

DecodeCurve decode_curve(const WorkerModel& worker, const PoolSettings& settings, const Traffic& traffic,
                         int most_batch, std::optional<Seconds> most_tpot) {
  DecodeCurve curve{settings};
  const int lanes = worker.layout().dp;
  const int own_input = traffic.typical.input - (curve.is_aggregated() ? traffic.shared : 0);
  const int most = std::min(most_batch, worker.most_running(own_input, traffic.typical.output)) / lanes;
  for (int batch = 1; batch <= most;
       batch = std::clamp(static_cast<int>(batch * kBatchStep), batch + 1, std::max(most, batch + 1))) {
    if (most_tpot && !curve.points.empty() && curve.points.back().tpot > *most_tpot) break;
    if (!curve.is_aggregated()) {
      const Seconds period = worker.round_of(decoding_batch(worker, traffic, batch)).period;
      const auto life = static_cast<double>(worker.decode_steps(traffic.typical.output - 1));
      curve.points.push_back(
          {batch * lanes, period / worker.accept_length(), Seconds(), batch * lanes / (life * period)});
      continue;
    }
    const Traffic seen = traffic.in_cache(idle_room(worker, 1.0 * batch * own_input),
                                          curve.points.empty() ? PerSecond() : curve.points.back().requests);
    const Loop loop(worker, seen, batch);
    if (loop.only_queues()) break;
    const DecodePoint bunched = loop.bunched();
    DecodePoint& point = curve.points.emplace_back(traffic.is_bunched ? bunched : loop.scattered());
    point.bunching_gain = std::max(1.0, bunched.requests / point.requests);
  }
  return curve;
}

// A step's time is nearly linear in its batch.
DecodePoint between(const DecodePoint& low, const DecodePoint& high, int batch) {
  const double share = 1.0 * (batch - low.batch) / (high.batch - low.batch);
  const auto mixed = [&](auto from, auto to) { return from + (to - from) * share; };
  return {batch, mixed(low.tpot, high.tpot), mixed(low.ttft, high.ttft),
          batch / mixed(low.batch / low.requests, high.batch / high.requests),
          mixed(low.bunching_gain, high.bunching_gain)};
}

namespace {

PrefillCurve prefill_curve_at(const WorkerModel& worker, const PoolSettings& settings,
                              const Traffic& traffic) {
  const int input = traffic.typical.input;
  const double tokens = input - traffic.cached;
  const auto point = [&](double prompts) {
    const Prefilling all = prefilling(worker, traffic, prompts, tokens);
    return PrefillPoint{all.time() + all.round.drain,
                        std::min(prompts / all.time(), 1 / worker.intake_time(input))};
  };
  // The longest of a session's prompts are those with little before them.
  Traffic opening = traffic;
  if (traffic.sessions && traffic.tail_input > tokens) opening.depth = 0;
  const Prefilling tail = prefilling(worker, opening, 1, traffic.tail_input);
  PrefillCurve curve{.settings = settings,
                     .tail_latency = tail.time() + tail.round.drain,
                     .overhead = worker.intake_time(input) + worker.transit_time() +
                                 worker.handoff_time(worker, input, false) + worker.handoff_delay(Seconds())};
  // The next prompt fills the rest of a long one's last step.
  const double on_lane =
      std::clamp(std::ceil(tokens / worker.round_tokens()) * worker.round_tokens() / tokens, 1.0,
                 1.0 * worker.lane_slots());
  const double most =
      std::max(1.0, std::min(on_lane * worker.layout().dp, 1.0 * worker.most_running(input, 0)));
  for (double prompts = 1;; prompts = std::min(most, std::max(prompts + 1, std::floor(prompts * 1.5)))) {
    const PrefillPoint next = point(prompts);
    if (curve.points.empty() || next.requests > curve.capacity()) curve.points.push_back(next);
    if (prompts == most) return curve;
  }
}

}  // namespace

// The more it takes in, the sooner histories are dropped, and so the less it can take.
PrefillCurve prefill_curve(const WorkerModel& worker, const PoolSettings& settings, const Traffic& traffic) {
  PrefillCurve curve = prefill_curve_at(worker, settings, traffic.without_answers());
  PerSecond requests = curve.capacity();
  for (int round = 0; traffic.sessions && round < 4; ++round) {
    curve = prefill_curve_at(
        worker, settings,
        traffic.in_cache(idle_room(worker, traffic.typical.input), requests).without_answers());
    requests *= std::sqrt(curve.capacity() / requests);
  }
  return curve;
}

PerSecond encoder_capacity(const WorkerModel& encoder, const Visual& visual) {
  const double together = std::ceil(encoder.max_step_tokens() / visual.tokens);
  Batch batch;
  batch.add_prefill(visual.tokens, 0, true, together);
  add_encoding(batch, visual * together);
  return together / encoder.round_of(batch).period;
}

}  // namespace racktwin
