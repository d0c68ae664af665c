#include <algorithm>
#include <cmath>
#include <utility>

#include "racktwin/serving/worker/worker.hpp"

#include <tuple>
#include "racktwin/serving/cache/outer_cache.hpp"

namespace racktwin {
namespace {

// A stride is priced at its middle, and may be cut short by an arrival. Keeping the contexts' growth within
// this share bounds the error that the cut leaves.
constexpr double kMostStrideGrowth = 0.02;
constexpr double kShortestStrideLimit = 16;

}  // namespace

Worker::Worker(int index, RoundPricer& pricer, WorkerHost& host)
    : index_(index),
      pricer_(&pricer),
      host_(&host),
      rules_(&model().service().platform.engine.scheduler),
      token_growth_(rules_->admission == Scheduler::Admission::whole_output
                        ? Bytes()
                        : model().memory().footprint.per_token()) {
  lanes_ = std::vector<Lane>(model().layout().dp);
  for (Lane& lane : lanes_) {
    lane.adapters = AdapterSlots(model().adapter_slots());
    lane.capacity = in_whole_bytes(model().memory().cache);
    lane.prefix.set_sizes(cache_sizes_of(model()), lane.capacity);
  }
}

void Worker::receive(RequestId id, Instant now) {
  Request& request = host_->request(id);
  if (request.arrives_prefilled) {
    request.first_token = now;
    joining_.push_back(id);
  } else {
    lanes_[request.lane].prefilling.push_back(id);
  }
  nudge(now);
}

// Gets the scheduler to look at its queues: at once if it is idle, otherwise when the step under way ends.
void Worker::nudge(Instant now) {
  if (!is_awake_) {
    is_awake_ = true;
    host_->wake_at(now, index_, ++ticket_);
    return;
  }
  if (!step_ || step_->steps == 1) return;
  const int steps = std::max(1, static_cast<int>(std::ceil((now - step_->start) / step_->round.period)));
  if (steps >= step_->steps) return;
  grow_caches(steps - step_->steps);
  step_->steps = steps;
  step_->end = std::max(now, step_->start + steps * step_->round.period);
  host_->wake_at(step_->end, index_, ++ticket_);
}

void Worker::wake(std::uint32_t ticket, Instant now) {
  if (ticket != ticket_) return;
  if (step_) end_step(now);
  if (may_hold_abandoned_) drop_abandoned();
  start_step(now);
}

void Worker::start_step(Instant now) {
  if (decoding_ == 0) last_decode_end_ = now;
  for (const RequestId id : joining_) start_decoding(id);
  joining_.clear();
  const bool preempted = preempt_for_growth();

  // Most steps of a wide worker only decode, and need no visit to each lane for this.
  const bool may_prefill = prefill_backlog_ > 0 || queued_on_lanes_ > 0 || !queue_.empty();
  if (may_prefill || has_planned_prefill_) {
    for (Lane& lane : lanes_) {
      lane.tokens_left = static_cast<int>(model().prefill_room(static_cast<double>(lane.decoding.size())));
      lane.prefill = {};
      for (const RequestId id : lane.prefilling) take_chunk(host_->request(id), lane);
    }
  }
  if (!preempted || running_ == 0) admit_waiting(now);

  const bool prefills = has_planned_prefill_ =
      may_prefill &&
      std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.prefill.prefill_tokens > 0; });
  const bool decodes = decoding_ > 0 && (model().mixes_prefill_and_decode() || !prefills);
  is_awake_ = prefills || decodes;
  if (!is_awake_) return;

  Batch batch = heaviest_batch(decodes);
  Seconds loading;
  for (Lane& lane : model().adapter_slots() > 0 ? lanes_ : std::span<Lane>())
    loading = std::max(loading, std::exchange(lane.adapter_loading, Seconds()));
  const int steps = prefills || preempted || loading > Seconds() ? 1 : stride_length(batch);
  batch.decode_context += batch.decode_sequences * model().accept_length() * (steps - 1) / 2;
  Round round = pipeline_.enter(
      model(), batch, own_pricer_ == nullptr ? pricer_->price(batch) : own_pricer_->price(batch), now);
  round.period += loading;
  round.work.host += loading;
  step_ = StepRecord{.worker = index_,
                     .role = model().role(),
                     .start = now,
                     .end = now + steps * round.period,
                     .steps = steps,
                     .batch = batch,
                     .round = round,
                     .decoding = decodes ? decoding_ : 0,
                     .first_gap = (now - last_decode_end_) + round.period,
                     .blocked = blocked_};
  if (decodes) grow_caches(steps);
  host_->wake_at(step_->end, index_, ++ticket_);
}

// Lanes wait for each other at every expert layer, so the step takes as long as the largest of each part.
// The slowest prefill has the most tokens, or else the most attention, or the longest prefix to walk.
Batch Worker::heaviest_batch(bool decodes) const {
  // The engines' timing is fitted to prompts up to this long, with the lane that has the most tokens.
  constexpr double kLongestFittedPrompt = 8192;
  Batch common{.decode_queries = model().decode_queries()};
  for (const Lane& lane : lanes_) {
    common.worker_tokens += lane.prefill.prefill_tokens;
    if (!decodes) continue;
    common.decode_sequences = std::max(common.decode_sequences, static_cast<double>(lane.decoding.size()));
    common.decode_context = std::max(common.decode_context, lane.decode_context);
  }
  const bool prefills = common.worker_tokens > 0;
  if (decodes) common.worker_tokens += decoding_ * common.decode_queries;
  if (!prefills) return common;

  const auto with_most = [&](double Batch::* amount) {
    Batch batch =
        std::ranges::max_element(lanes_, {}, [&](const Lane& lane) { return lane.prefill.*amount; })->prefill;
    batch.decode_sequences = common.decode_sequences;
    batch.decode_context = common.decode_context;
    batch.decode_queries = common.decode_queries;
    batch.worker_tokens = common.worker_tokens;
    return batch;
  };
  Batch batch = with_most(&Batch::prefill_tokens);
  if (lanes_.size() == 1) return batch;
  for (const auto amount : {&Batch::prefill_pairs, &Batch::prefill_deepest}) {
    const Batch rival = with_most(amount);
    const bool is_long = rival.prefill_deepest >= kLongestFittedPrompt ||
                         rival.prefill_tokens > kLongestFittedPrompt * rival.prefill_sequences;
    if (is_long && rival.*amount > batch.*amount &&
        pricer_->price(rival).period > pricer_->price(batch).period)
      batch = rival;
  }
  if (const Batch most = with_most(&Batch::patches); most.patches > batch.patches)
    std::tie(batch.patches, batch.pieces, batch.merged_tokens) =
        std::tie(most.patches, most.pieces, most.merged_tokens);
  return batch;
}

// Decode steps until a request finishes or a cache fills.
int Worker::stride_length(const Batch& batch) {
  if (!model().service().options.strides) return 1;
  while (finishes_.front().ticket != host_->request(finishes_.front().id).ticket) {
    std::pop_heap(finishes_.begin(), finishes_.end());
    finishes_.pop_back();
  }
  const double gentle =
      kMostStrideGrowth * batch.decode_context / (batch.decode_sequences * model().accept_length());
  std::int64_t steps = std::min(finishes_.front().step - decode_steps_,
                                static_cast<std::int64_t>(std::max(gentle, kShortestStrideLimit)));
  if (next_wave_step_ > decode_steps_ && load_ > running_)
    steps = std::min(steps, next_wave_step_ - decode_steps_);
  if (token_growth_ == Bytes()) return static_cast<int>(std::max<std::int64_t>(steps, 1));
  for (const Lane& lane : lanes_) {
    if (lane.growth > 0 && lane.free_bytes() < lane.growth * steps) steps = lane.free_bytes() / lane.growth;
  }
  return static_cast<int>(std::max<std::int64_t>(steps, 1));
}

std::int64_t Worker::growth_of(const Request& request) const {
  return in_whole_bytes(token_growth_ * request.accept_length);
}

// A stride takes its cache when it starts, and gives back what a cut leaves unused.
void Worker::grow_caches(std::int64_t steps) {
  if (token_growth_ == Bytes()) return;
  for (Lane& lane : lanes_) {
    const std::int64_t bytes = steps * lane.growth;
    lane.held += bytes;
    lane.promised -= bytes;
    lane.prefix.shrink_idle_to(lane.free_bytes());
  }
}

void Worker::end_step(Instant now) {
  host_->stepped(*step_);
  if (step_->decoding > 0) {
    decode_steps_ += step_->steps;
    last_decode_end_ = now;
    for (Lane& lane : lanes_) lane.decode_context += lane.gain * step_->steps;
    while (!finishes_.empty() && finishes_.front().step <= decode_steps_) {
      const Finish due = finishes_.front();
      std::pop_heap(finishes_.begin(), finishes_.end());
      finishes_.pop_back();
      if (due.ticket != host_->request(due.id).ticket) continue;
      stop_decoding(due.id);
      finish(due.id, now);
    }
  }
  if (step_->batch.prefill_tokens > 0) {
    for (Lane& lane : lanes_) end_prefill_chunks(lane, now);
  }
  step_.reset();
}

void Worker::end_prefill_chunks(Lane& lane, Instant now) {
  std::erase_if(lane.prefilling, [&](RequestId id) {
    Request& request = host_->request(id);
    add_backlog(request, -request.chunk);
    request.computed += std::exchange(request.chunk, 0);
    if (request.computed < request.context()) return false;
    if (model().role() == WorkerRole::encode) {
      --load_;
      change_running(request, -1);
      host_->encoded(id, now);
      return true;
    }
    pin(request, lane, request.arrival.input);
    if (request.generated++ == 0) request.first_token = now;
    if (model().role() == WorkerRole::prefill) {
      --load_;
      change_running(request, -1);
      host_->hand_off_at(now + step_->round.drain, id);
    } else if (request.generated == request.arrival.output) {
      finish(id, now);
    } else {
      joining_.push_back(id);
    }
    return true;
  });
}

void Worker::start_decoding(RequestId id) {
  Request& request = host_->request(id);
  Lane& lane = lanes_[request.lane];
  const std::int64_t steps = request.decode_steps(request.arrival.output - request.generated);
  request.arrives_prefilled = false;
  request.joined_step = decode_steps_;
  request.finish_step = decode_steps_ + steps;
  request.place = static_cast<int>(lane.decoding.size());
  lane.decoding.push_back(id);
  lane.decode_context += request.context();
  lane.gain += request.accept_length;
  lane.growth += growth_of(request);
  lane.promised += steps * growth_of(request);
  ++decoding_;
  finishes_.push_back({request.finish_step, id, request.ticket});
  std::push_heap(finishes_.begin(), finishes_.end());
}

int Worker::generated_by_now(const Request& request) const {
  if (decode_steps_ == request.finish_step) return request.arrival.output;
  const double gained = static_cast<double>(decode_steps_ - request.joined_step) * request.accept_length;
  return std::min(request.generated + static_cast<int>(gained), request.arrival.output - 1);
}

// Brings the request's own counts up to date: while it decodes, only its lane's sums move.
void Worker::stop_decoding(RequestId id) {
  Request& request = host_->request(id);
  Lane& lane = lanes_[request.lane];
  const std::int64_t steps = decode_steps_ - request.joined_step;
  const double gained = static_cast<double>(steps) * request.accept_length;
  host_->request(lane.decoding.back()).place = request.place;
  lane.decoding[request.place] = lane.decoding.back();
  lane.decoding.pop_back();
  lane.decode_context = lane.decoding.empty() ? 0 : lane.decode_context - request.context() - gained;
  lane.gain = lane.decoding.empty() ? 0 : lane.gain - request.accept_length;
  const std::int64_t growth = growth_of(request);
  lane.growth -= growth;
  lane.promised -= (request.finish_step - decode_steps_) * growth;
  request.held += steps * growth;
  request.generated = generated_by_now(request);
  ++request.ticket;
  --decoding_;
}

void Worker::finish(RequestId id, Instant now) {
  Request& request = host_->request(id);
  keep_cache(request, request, now);
  --load_;
  change_running(request, -1);
  host_->complete(id, now);
}

}  // namespace racktwin
