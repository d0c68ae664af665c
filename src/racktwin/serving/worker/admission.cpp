#include <algorithm>
#include <cmath>
#include <tuple>

#include "racktwin/serving/worker/worker.hpp"

#include "racktwin/serving/cache/outer_cache.hpp"

namespace racktwin {
void Worker::expect(const Request& request) {
  ++load_;
  if (!request.arrives_prefilled) add_backlog(request, request.context() - request.expected_hit);
}

void Worker::add_backlog(const Request& request, std::int64_t tokens) {
  prefill_backlog_ += tokens;
  if (request.lane != kAnywhere) lanes_[request.lane].prefill_backlog += tokens;
}

void Worker::change_running(Request& request, int by) {
  Lane& lane = lanes_[request.lane];
  if (model().adapter_slots() > 0 && by < 0) lane.adapters.release(request.adapter);
  if (model().adapter_slots() > 0 && by > 0 && lane.adapters.take(request.adapter)) {
    ++request.adapter_loads;
    lane.adapter_loading += model().adapter_load_time();
  }
  lane.running += by;
  running_ += by;
  host_->running_changed(by);
}

void Worker::enqueue(RequestId id, Instant now) {
  const Request& request = host_->request(id);
  may_hold_abandoned_ = may_hold_abandoned_ || host_->is_abandoned(id);
  const bool has_lane = request.lane != kAnywhere;
  (has_lane ? lanes_[request.lane].queue : queue_).push_back(id);
  queued_on_lanes_ += has_lane ? 1 : 0;
  // A cache transfer starts without waiting for the step to end.
  const bool may_be_next = queue_.size() == 1 || blocked_ == Blocked::adapter_slots;
  if (request.arrives_prefilled && !has_lane && may_be_next) {
    admit_from(queue_, lanes_, now);
    if (!queue_.empty() && step_) step_->blocked = blocked_;
  } else if (running_ < model().max_batch() && (has_lane || may_be_next)) {
    nudge(now);
  }
}

// A prompt on one lane stalls all the others. So after a wave of prompts that left lanes idle, the next ones
// wait for company; otherwise a steady trickle of them would make every step a slow one.
void Worker::admit_waiting(Instant now) {
  if (decoding_ > 0 && decode_steps_ < next_wave_step_) return;
  const int running_before = running_;
  blocked_ = Blocked::nothing;
  if (queued_on_lanes_ > 0) {
    for (Lane& lane : lanes_) {
      queued_on_lanes_ -= static_cast<int>(lane.queue.size());
      admit_from(lane.queue, {&lane, 1}, now);
      queued_on_lanes_ += static_cast<int>(lane.queue.size());
    }
  }
  admit_from(queue_, lanes_, now);
  const int wave = running_ - running_before;
  if (model().role() == WorkerRole::aggregated && wave > 0 && wave < std::ssize(lanes_)) {
    next_wave_step_ = decode_steps_ + std::llround(model().timing().balance_steps);
  }
}

// First come, first served, each to the lane that has the least prefill in this step and then the fewest
// requests. One whose adapter has no slot lets others pass.
void Worker::admit_from(std::deque<RequestId>& queue, std::span<Lane> lanes, Instant now) {
  constexpr int kMostPassed = 256;
  for (int place = 0; place < std::min<std::int64_t>(std::ssize(queue), kMostPassed);) {
    const Request& request = host_->request(queue[place]);
    const auto busyness = [&](const Lane& lane) {
      return std::pair(request.arrives_prefilled ? 0 : lane.prefill.prefill_tokens, lane.running);
    };
    Lane* chosen = &*std::ranges::min_element(lanes, {}, busyness);
    if (const Blocked blocked = obstacle(*chosen, request); blocked != Blocked::nothing) {
      chosen = nullptr;
      for (Lane& lane : running_ < model().max_batch() ? lanes : std::span<Lane>()) {
        const bool is_better = chosen == nullptr || busyness(lane) < busyness(*chosen);
        if (is_better && obstacle(lane, request) == Blocked::nothing) chosen = &lane;
      }
      if (chosen == nullptr) {
        blocked_ = blocked;
        if (blocked != Blocked::adapter_slots) return;
        ++place;
        continue;
      }
    }
    admit(queue[place], *chosen, now);
    queue.erase(queue.begin() + place);
  }
}

Blocked Worker::obstacle(const Lane& lane, const Request& request) const {
  if (running_ >= model().max_batch() || lane.running >= model().lane_slots()) return Blocked::batch_limit;
  if (model().adapter_slots() > 0 && !lane.adapters.has_room_for(request.adapter))
    return Blocked::adapter_slots;
  const bool is_cached = caches(request.arrival);
  if (!request.arrives_prefilled) {
    if (lane.tokens_left < 1) return Blocked::step_tokens;
    const int tokens =
        request.context() -
        (is_cached && !model().chunks_prefill() ? lane.prefix.match(request.arrival).tokens : 0);
    if (lane.tokens_left < (model().may_chunk(tokens) ? 1 : tokens)) return Blocked::step_tokens;
  }
  std::int64_t needed =
      bytes_at_admission(request) - (is_cached ? lane.prefix.pinned_among(request.arrival) : 0);
  if (lane.running > 0) {
    needed += growth_of(request) * lane.running;
    if (rules_->admission == Scheduler::Admission::share_of_output && model().role() != WorkerRole::prefill) {
      const double calm = std::min(
          1.0, static_cast<double>(decode_steps_ - last_preemption_step_) / rules_->output_share_steps);
      const double own = token_growth_.value() * (request.arrival.output - request.generated);
      needed += std::llround(own + std::lerp(rules_->first_output_share, rules_->last_output_share, calm) *
                                       static_cast<double>(lane.promised));
    }
  }
  return needed > lane.free_bytes() ? Blocked::cache : Blocked::nothing;
}

// Windows and recurrent state are taken whole at once. The rest of the output is too, or grows step by step.
std::int64_t Worker::bytes_at_admission(const Request& request) const {
  const Bytes peak = model().peak_cache(request.arrival.input, request.arrival.output);
  if (token_growth_ == Bytes() || model().role() == WorkerRole::prefill)
    return static_cast<std::int64_t>(peak.value());
  const int generated = request.generated + (request.arrives_prefilled ? 0 : 1);
  return static_cast<std::int64_t>(peak.value()) -
         request.decode_steps(request.arrival.output - generated) * growth_of(request);
}

void Worker::admit(RequestId id, Lane& lane, Instant now) {
  Request& request = host_->request(id);
  if (request.lane == kAnywhere && !request.arrives_prefilled) lane.prefill_backlog += request.context();
  request.lane = static_cast<int>(&lane - lanes_.data());
  request.held = bytes_at_admission(request);
  request.pinned = {};
  lane.held += request.held;
  change_running(request, 1);
  host_->admitted(id);

  if (request.arrives_prefilled) {
    host_->receive_at(host_->pull_cache(id, now), id);
  } else if (const Instant fetched = claim_prefix(request, lane, now); fetched > now) {
    host_->receive_at(fetched, id);
  } else {
    lane.prefilling.push_back(id);
    take_chunk(request, lane);
  }
  lane.prefix.shrink_idle_to(lane.free_bytes());
}

// Takes the longest cached prefix that is worth its transfer, and returns when all of it will be here.
Instant Worker::claim_prefix(Request& request, Lane& lane, Instant now) {
  request.computed = 0;
  add_backlog(request, std::exchange(request.expected_hit, 0));
  if (!caches(request.arrival)) return now;
  const OuterCache::Fetched fetched = host_->outer_cache().fetch(request, now);
  pin(request, lane, fetched.match.tokens);
  // The last token is always computed, for its logits.
  request.computed = std::min(fetched.match.tokens, request.context() - 1);
  add_backlog(request, -request.computed);
  if (request.preemptions == 0)
    std::tie(request.hit_blocks, request.hit_tokens) = std::tie(fetched.match.blocks, fetched.tokens);
  return fetched.ready;
}

void Worker::take_chunk(Request& request, Lane& lane) const {
  const int left = request.context() - request.computed;
  const bool only_encodes = model().role() == WorkerRole::encode;
  request.chunk = only_encodes ? left : std::clamp(lane.tokens_left, 0, left);
  if (request.chunk == 0) return;
  const int tokens = only_encodes ? request.arrival.visual.whole_tokens() : request.chunk;
  lane.tokens_left -= tokens;
  lane.prefill.add_prefill(tokens, request.computed, request.chunk == left);
  // Its images are encoded with its first chunk.
  if (request.needs_encoding()) add_encoding(lane.prefill, request.arrival.visual);
  request.is_encoded = true;
}

bool Worker::caches(const Arrival& prompt) const {
  return !prompt.blocks.empty() && model().service().options.tiers.local &&
         model().role() != WorkerRole::decode && model().memory().footprint.per_token() >= kByte;
}

// Moves the prompt's leading tokens from the request's private bytes to the shared cache.
void Worker::pin(Request& request, Lane& lane, int tokens) const {
  if (!caches(request.arrival)) return;
  const std::int64_t bytes = lane.prefix.pin(request.arrival, request.pinned, tokens);
  request.held -= bytes;
  lane.held -= bytes;
}

void Worker::free_cache(const Holding& holding, const Request& request, int answer) {
  Lane& lane = lanes_[holding.lane];
  lane.held -= holding.held;
  lane.prefix.unpin(request.arrival, holding.pinned, answer);
}

// The last token is never fed back, and a prefill worker sees none.
int Worker::answer_kept(const Arrival& prompt) const {
  return model().role() == WorkerRole::aggregated ? prompt.output - 1 : 0;
}

void Worker::keep_cache(const Holding& holding, const Request& request, Instant now) {
  const int answer = answer_kept(request.arrival);
  free_cache(holding, request, answer);
  if (caches(request.arrival)) host_->outer_cache().keep(request.arrival, answer, holding, now);
}

void Worker::recall(const Arrival& past, int lane) {
  if (!caches(past)) return;
  lanes_[lane].prefix.keep(past, answer_kept(past));
  host_->outer_cache().keep(past, answer_kept(past), {index_, lane}, std::nullopt);
}

void Worker::release(const Holding& holding, const Request& request, Instant now) {
  keep_cache(holding, request, now);
  if (blocked_ == Blocked::cache) nudge(now);
}

// The request with the fewest output tokens loses its cache, and goes to the front of the queue to be
// recomputed. Among requests that decode at one speed, that is also the one that started last.
bool Worker::preempt_for_growth() {
  if (token_growth_ == Bytes()) return false;
  bool preempted = false;
  for (Lane& lane : lanes_) {
    while (!lane.decoding.empty() && lane.free_bytes() < lane.growth) {
      const RequestId id = *std::ranges::min_element(lane.decoding, {}, [&](RequestId each) {
        const Request& request = host_->request(each);
        const double generated =
            request.generated +
            request.accept_length * static_cast<double>(decode_steps_ - request.joined_step);
        return std::pair(generated, -request.arrival.input);
      });
      stop_decoding(id);
      Request& request = host_->request(id);
      free_cache(request, request);
      change_running(request, -1);
      ++request.preemptions;
      if (request.arrival.reused) request.arrival.reused = request.arrival.input;
      request.lane = kAnywhere;
      add_backlog(request, request.context());
      queue_.push_front(id);
      last_preemption_step_ = decode_steps_;
      blocked_ = Blocked::cache;
      preempted = true;
    }
  }
  return preempted;
}

}  // namespace racktwin
