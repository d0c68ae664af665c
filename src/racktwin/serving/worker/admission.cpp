#include <algorithm>
#include <cmath>
#include <tuple>

#include "racktwin/serving/worker/worker.hpp"

namespace racktwin {
void Worker::expect(const Request& request) {
  ++load_;
  if (!request.arrives_prefilled) add_backlog(request, request.context());
}

void Worker::add_backlog(const Request& request, std::int64_t tokens) {
  prefill_backlog_ += tokens;
  if (request.lane != kAnywhere) lanes_[request.lane].prefill_backlog += tokens;
}

void Worker::change_running(Lane& lane, int by) {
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
  if (request.arrives_prefilled && !has_lane && queue_.size() == 1) {
    admit_from(queue_, lanes_, now);
    if (!queue_.empty() && step_) step_->blocked = blocked_;
  } else if (running_ < model().max_batch() && (has_lane || queue_.size() == 1)) {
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
// requests.
void Worker::admit_from(std::deque<RequestId>& queue, std::span<Lane> lanes, Instant now) {
  while (!queue.empty()) {
    const Request& request = host_->request(queue.front());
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
        return;
      }
    }
    admit(queue.front(), *chosen, now);
    queue.pop_front();
  }
}

Blocked Worker::obstacle(const Lane& lane, const Request& request) const {
  if (running_ >= model().max_batch() || lane.running >= model().lane_slots()) return Blocked::batch_limit;
  const auto blocks = cacheable_blocks(request);
  if (!request.arrives_prefilled) {
    const int tokens = request.context() - request.arrival.tokens_in(lane.prefix.match(blocks).in_hbm);
    if (lane.tokens_left < (model().may_chunk(tokens) ? 1 : tokens)) return Blocked::step_tokens;
  }
  std::int64_t needed = bytes_at_admission(request) - lane.prefix.pinned_among(blocks);
  if (lane.running > 0) {
    needed += growth_ * lane.running;
    if (rules_->admission == Scheduler::Admission::share_of_output && model().role() != WorkerRole::prefill) {
      const double calm = std::min(
          1.0, static_cast<double>(decode_steps_ - last_preemption_step_) / rules_->output_share_steps);
      const double own = static_cast<double>(growth_) / model().accept_length() *
                         (request.arrival.output - request.generated);
      needed += std::llround(own + std::lerp(rules_->first_output_share, rules_->last_output_share, calm) *
                                       static_cast<double>(lane.promised));
    }
  }
  return needed > lane.free_bytes() ? Blocked::cache : Blocked::nothing;
}

// Windows and recurrent state are taken whole at once. The rest of the output is too, or grows step by step.
std::int64_t Worker::bytes_at_admission(const Request& request) const {
  const Bytes peak = model().peak_cache(request.arrival.input, request.arrival.output);
  if (growth_ == 0 || model().role() == WorkerRole::prefill) return static_cast<std::int64_t>(peak.value());
  const int generated = request.generated + (request.arrives_prefilled ? 0 : 1);
  return static_cast<std::int64_t>(peak.value()) -
         model().decode_steps(request.arrival.output - generated) * growth_;
}

void Worker::admit(RequestId id, Lane& lane, Instant now) {
  Request& request = host_->request(id);
  if (request.lane == kAnywhere && !request.arrives_prefilled) lane.prefill_backlog += request.context();
  request.lane = static_cast<int>(&lane - lanes_.data());
  request.held = bytes_at_admission(request);
  request.pinned_blocks = 0;
  lane.held += request.held;
  change_running(lane, 1);
  host_->admitted(id);

  if (request.arrives_prefilled) {
    pin_blocks(request, lane, static_cast<int>(cacheable_blocks(request).size()));
    host_->receive_at(host_->pull_cache(id, now), id);
  } else if (const Instant fetched = claim_prefix(request, lane, now); fetched > now) {
    host_->receive_at(fetched, id);
  } else {
    lane.prefilling.push_back(id);
    take_chunk(request, lane);
  }
  evict_idle(lane, now);
}

// Takes the longest cached prefix that is worth its transfer, and returns when all of it will be here.
Instant Worker::claim_prefix(Request& request, Lane& lane, Instant now) {
  request.computed = 0;
  const auto keys = cacheable_blocks(request);
  if (keys.empty()) return now;
  const Service& service = model().service();
  const PrefixCache::Match own = lane.prefix.match(keys);
  std::array<int, kTiers> hit_tokens = {request.arrival.tokens_in(own.in_hbm)};
  int blocks = own.in_hbm;
  Instant ready = now;

  const auto fetch_if_faster = [&](Tier tier, int until_block, Instant& link_free, auto transfer_time) {
    const int have = request.arrival.tokens_in(blocks);
    const int tokens = request.arrival.tokens_in(until_block) - have;
    if (tokens <= 0) return;
    const Instant arrived =
        std::max(now, link_free) + transfer_time(model().memory().footprint.per_token() * tokens);
    Batch recompute;
    recompute.add_prefill(tokens, have, false);
    const StepTime work = model().cost().price(recompute);
    if (arrived - now >= work.total() - work.host - work.fixed) return;
    link_free = arrived;
    ready = std::max(ready, arrived);
    blocks = until_block;
    hit_tokens[static_cast<std::size_t>(tier)] = tokens;
  };
  fetch_if_faster(Tier::host, own.anywhere, lane.host_link_free,
                  [&](Bytes size) { return size / model().host_bandwidth(); });
  if (service.options.tiers.peer && blocks < std::ssize(keys)) {
    const PrefixCache::Match peer = host_->best_peer_match(*this, lane, request, blocks);
    const auto over_nvlink = [&](Bytes size) { return service.platform.fabric.send(size, false).time; };
    fetch_if_faster(Tier::peer, peer.in_hbm, lane.fabric_free, over_nvlink);
    if (peer.anywhere > blocks && hit_tokens[static_cast<std::size_t>(Tier::host)] == 0) {
      fetch_if_faster(Tier::host, peer.anywhere, lane.fabric_free, [&](Bytes size) {
        return std::max(over_nvlink(size), size / model().host_bandwidth());
      });
    }
  }

  pin_blocks(request, lane, blocks);
  // The last token is always computed, for its logits.
  request.computed = std::min(request.arrival.tokens_in(blocks), request.context() - 1);
  add_backlog(request, -request.computed);
  if (request.preemptions == 0)
    std::tie(request.hit_blocks, request.hit_tokens) = std::tie(blocks, hit_tokens);
  return ready;
}

void Worker::take_chunk(Request& request, Lane& lane) const {
  const int left = request.context() - request.computed;
  request.chunk = std::clamp(lane.tokens_left, 0, left);
  if (request.chunk == 0) return;
  lane.tokens_left -= request.chunk;
  lane.prefill.add_prefill(request.chunk, request.computed, request.chunk == left);
}

std::span<const PrefixCache::Key> Worker::cacheable_blocks(const Request& request) const {
  const bool caches = model().service().options.tiers.local && model().role() != WorkerRole::decode &&
                      model().memory().footprint.per_token() > Bytes();
  return caches ? std::span(request.arrival.blocks) : std::span<const PrefixCache::Key>();
}

// Moves the prompt's leading blocks from the request's private bytes to the shared cache.
void Worker::pin_blocks(Request& request, Lane& lane, int blocks) const {
  for (; request.pinned_blocks < blocks; ++request.pinned_blocks) {
    const int block = request.pinned_blocks;
    const Bytes size = model().memory().footprint.per_token() *
                       (request.arrival.tokens_in(block + 1) - request.arrival.tokens_in(block));
    const auto bytes = static_cast<std::int64_t>(size.value());
    lane.prefix.pin(request.arrival.blocks[block], bytes);
    request.held -= bytes;
    lane.held -= bytes;
  }
}

void Worker::free_cache(const Holding& holding, const Request& request) {
  Lane& lane = lanes_[holding.lane];
  lane.held -= holding.held;
  lane.prefix.unpin(std::span(request.arrival.blocks).first(holding.pinned_blocks));
}

void Worker::release(const Holding& holding, const Request& request, Instant now) {
  free_cache(holding, request);
  if (blocked_ == Blocked::cache) nudge(now);
}

void Worker::evict_idle(Lane& lane, Instant now) const {
  const std::int64_t written = lane.prefix.shrink_idle_to(lane.free_bytes());
  if (written == 0) return;
  lane.host_link_free =
      std::max(now, lane.host_link_free) + Bytes(static_cast<double>(written)) / model().host_bandwidth();
}

// The request with the fewest output tokens loses its cache, and goes to the front of the queue to be
// recomputed. Among requests that decode at one speed, that is also the one that started last.
bool Worker::preempt_for_growth() {
  if (growth_ == 0) return false;
  bool preempted = false;
  for (Lane& lane : lanes_) {
    while (!lane.decoding.empty() && lane.free_bytes() < growth_ * std::ssize(lane.decoding)) {
      const RequestId id = *std::ranges::min_element(lane.decoding, {}, [&](RequestId each) {
        const Request& request = host_->request(each);
        const double generated =
            request.generated +
            model().accept_length() * static_cast<double>(decode_steps_ - request.joined_step);
        return std::pair(generated, -request.arrival.input);
      });
      stop_decoding(id);
      Request& request = host_->request(id);
      free_cache(request, request);
      change_running(lane, -1);
      ++request.preemptions;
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
