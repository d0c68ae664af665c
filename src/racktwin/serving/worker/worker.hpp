#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "racktwin/serving/control/controller.hpp"
#include "racktwin/serving/worker/lane.hpp"
#include "racktwin/serving/worker/pipeline.hpp"

namespace racktwin {

class OuterCache;
class Worker;

using TokenReport = std::function<void(const Request& request, int generated)>;

// The simulation around a worker.
class WorkerHost {
 public:
  virtual Request& request(RequestId id) = 0;
  // Asks for Worker::wake, or Worker::receive, at a later time.
  virtual void wake_at(Instant time, int worker, std::uint32_t ticket) = 0;
  virtual void receive_at(Instant time, RequestId id) = 0;
  // The prompt is done on a prefill worker, and leaves its pipeline at `time`.
  virtual void hand_off_at(Instant time, RequestId id) = 0;
  // An encoder has made its image tokens.
  virtual void encoded(RequestId id, Instant now) = 0;
  // A decode worker has room for the request: returns when its cache will have arrived.
  virtual Instant pull_cache(RequestId id, Instant now) = 0;
  virtual OuterCache& outer_cache() = 0;
  virtual void complete(RequestId id, Instant now) = 0;
  virtual void stepped(const StepRecord& record) = 0;
  virtual void running_changed(int by) = 0;
  virtual void admitted(RequestId id) = 0;
  virtual bool is_abandoned(RequestId id) const = 0;
  // The worker has let go of an abandoned request.
  virtual void dropped(RequestId id) = 0;

 protected:
  ~WorkerHost() = default;
};

// One engine instance: continuous batching over lanes that step together.
// steps.cpp runs steps; admission.cpp decides who runs, and keeps the cache's books.
class Worker {
 public:
  Worker(int index, RoundPricer& pricer, WorkerHost& host);
  Worker(Worker&&) noexcept = default;
  Worker& operator=(Worker&&) noexcept = default;

  // Counts a request that a router has sent this way, before it gets here.
  void expect(const Request& request);
  // The request's `lane` is a router's choice, or kAnywhere.
  void enqueue(RequestId id, Instant now);
  // Its cache has come, from a prefill worker or a cache tier.
  void receive(RequestId id, Instant now);
  // Ends the current step, and starts the next. A stale ticket does nothing.
  void wake(std::uint32_t ticket, Instant now);
  // Frees a cache that a decode worker has pulled.
  void release(const Holding& holding, const Request& request, Instant now);

  // Leaves the caches as a request before the run would have.
  void recall(const Arrival& past, int lane);

  // For controllers, in control.cpp. A stop forgets every request and cache; its wakes must not come.
  void stop(Instant now);
  void drain() { is_draining_ = true; }
  void resume() { is_stopped_ = is_draining_ = false; }
  bool is_stopped() const { return is_stopped_; }
  // To new requests.
  bool is_closed() const { return is_stopped_ || is_draining_; }
  void set_pricer(StepPricer* pricing, Instant now);
  // Gives up a request whose cache was still to come from a prefill worker.
  void withdraw(RequestId id, Instant now);

  // For live clients, in live.cpp.
  void look_for_abandoned(Instant now);
  void report_tokens(const TokenReport& report) const;

  const WorkerModel& model() const { return pricer_->model(); }
  std::span<const Lane> lanes() const { return lanes_; }
  Lane& lane(int index) { return lanes_[index]; }
  int index() const { return index_; }
  // The step under way, if any.
  const std::optional<StepRecord>& step() const { return step_; }
  // Routed here and not yet done.
  int load() const { return load_; }
  // Their prompt tokens that are still to compute, as if no more were cached than a router expects.
  std::int64_t prefill_backlog() const { return prefill_backlog_; }

 private:
  struct Finish {
    std::int64_t step;
    RequestId id;
    std::uint32_t ticket;

    bool operator<(const Finish& other) const {
      return step != other.step ? step > other.step : id > other.id;
    }
  };

  // Steps
  void nudge(Instant now);
  void start_step(Instant now);
  void end_step(Instant now);
  Batch heaviest_batch(bool decodes) const;
  int stride_length(const Batch& batch);
  void grow_caches(std::int64_t steps);
  void end_prefill_chunks(Lane& lane, Instant now);
  void start_decoding(RequestId id);
  void stop_decoding(RequestId id);
  void finish(RequestId id, Instant now);
  int generated_by_now(const Request& request) const;
  void drop_abandoned();

  // Admission and cache
  void admit_waiting(Instant now);
  void admit_from(std::deque<RequestId>& queue, std::span<Lane> lanes, Instant now);
  Blocked obstacle(const Lane& lane, const Request& request) const;
  void admit(RequestId id, Lane& lane, Instant now);
  Instant claim_prefix(Request& request, Lane& lane, Instant now);
  void take_chunk(Request& request, Lane& lane) const;
  std::int64_t growth_of(const Request& request) const;  // in a decode step
  std::int64_t bytes_at_admission(const Request& request) const;
  bool caches(const Arrival& prompt) const;
  void pin(Request& request, Lane& lane, int tokens) const;
  void free_cache(const Holding& holding, const Request& request, int answer = 0);
  // Of a request that is done here.
  void keep_cache(const Holding& holding, const Request& request, Instant now);
  int answer_kept(const Arrival& prompt) const;

  bool preempt_for_growth();
  void add_backlog(const Request& request, std::int64_t tokens);
  // Of a request that starts or stops running here.
  void change_running(Request& request, int by);

  int index_;
  RoundPricer* pricer_;
  WorkerHost* host_;
  StepPricer* own_pricer_ = nullptr;
  bool is_stopped_ = false;
  bool is_draining_ = false;
  bool may_hold_abandoned_ = false;
  bool has_planned_prefill_ = false;  // in its last step
  const Scheduler* rules_;
  Bytes token_growth_;  // of a request's cache with each token that it writes; 0 where the output is reserved
                        // at admission
  std::vector<Lane> lanes_;
  std::deque<RequestId> queue_;
  std::vector<RequestId> joining_;  // decode from the next step
  std::vector<Finish> finishes_;    // a heap, soonest first

  int load_ = 0;
  int running_ = 0;
  int decoding_ = 0;
  int queued_on_lanes_ = 0;
  std::int64_t prefill_backlog_ = 0;
  std::int64_t decode_steps_ = 0;
  std::int64_t last_preemption_step_ = 0;
  std::int64_t next_wave_step_ = 0;  // no prompt starts before this decode step
  Instant last_decode_end_;
  Blocked blocked_ = Blocked::nothing;

  std::optional<StepRecord> step_;
  Pipeline pipeline_;
  bool is_awake_ = false;  // a wake is on its way
  std::uint32_t ticket_ = 0;
};

}  // namespace racktwin
