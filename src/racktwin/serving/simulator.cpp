#include "racktwin/serving/simulator.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "racktwin/core/interrupt.hpp"
#include "racktwin/serving/intake.hpp"
#include "racktwin/serving/live_simulation.hpp"
#include "racktwin/serving/router.hpp"
#include "racktwin/serving/supervision.hpp"

namespace racktwin {
namespace {

struct Event {
  enum class Kind { reach_worker, wake, hand_off, receive };

  Kind kind;
  int subject;  // a request, or for `wake` a worker
  std::uint32_t ticket = 0;
};

// The workers of one role, which lie together in the list of all workers.
struct PoolState {
  RoundPricer pricer;
  std::unique_ptr<Router> router;
  int first = 0;
  int count = 0;
};

std::optional<Instant> earlier(std::optional<Instant> a, std::optional<Instant> b) {
  return a && (!b || *a < *b) ? a : b;
}

class Simulation : public SupervisedHost {
 public:
  Simulation(const Fleet& fleet, WorkerCounts workers, std::vector<Observer*> observers)
      : fleet_(fleet), observers_(std::move(observers)) {
    const Deployment& deployment = fleet.deployment();
    pools_.reserve(2);
    if (fleet.prefill()) add_pool(*fleet.prefill(), workers.prefill);
    add_pool(fleet.decode(), workers.decode);
    workers_.reserve(pools_.back().first + pools_.back().count);
    for (PoolState& pool : pools_) {
      for (int at = 0; at < pool.count; ++at) workers_.emplace_back(pool.first + at, pool.pricer, *this);
    }
    intakes_.resize(workers_.size());
    // Replicas that fit a domain share it as far as they fit; larger ones fill domains with workers of one
    // kind.
    const int domain = fleet.service().platform.system.gpus_per_domain();
    const Pool entry = deployment.entry().pool;
    workers_per_domain_ = fleet.hands_off_across_domains()
                              ? domain / entry.layout.gpus()
                              : domain / deployment.gpus_per_replica() * entry.workers;
    for (Observer* observer : observers_) {
      if (auto* supervisor = dynamic_cast<Supervisor*>(observer)) supervision_.emplace(*supervisor, *this);
    }
  }

  void run(Clients& clients, const Stopwatch& stopwatch) {
    for (unsigned turn = 1; !stopwatch.is_done(); ++turn) {
      if (turn % 1024 == 0) check_interrupt();
      if (take_next(clients, std::nullopt)) continue;
      audit();
      return;
    }
  }

  Request& request(RequestId id) override { return requests_[id]; }
  void wake_at(Instant time, int worker, std::uint32_t ticket) override {
    events_.schedule(time, {Event::Kind::wake, worker, ticket});
  }
  void receive_at(Instant time, RequestId id) override { events_.schedule(time, {Event::Kind::receive, id}); }
  void hand_off_at(Instant time, RequestId id) override {
    events_.schedule(time, {Event::Kind::hand_off, id});
  }
  void running_changed(int by) override { running_ += by; }
  void admitted(RequestId /*id*/) override {}
  bool is_abandoned(RequestId /*id*/) const override { return false; }
  void dropped(RequestId id) override {
    release_source(id);
    turn_away(id, Rejection::lost);
  }

  Instant pull_cache(RequestId id, Instant now) override {
    const Holding& source = sources_[id];
    if (source.worker == kAnywhere) return now;
    Instant& link_free = workers_[source.worker].lane(source.lane).fabric_free;
    link_free = std::max(now, link_free) + fleet_.prefill()->handoff_time(fleet_.decode(),
                                                                          requests_[id].arrival.input,
                                                                          fleet_.hands_off_across_domains());
    return link_free + handoff_delay(workers_[requests_[id].worker]);
  }

  PrefixCache::Match best_peer_match(const Worker& worker, const Lane& lane,
                                     const Request& request) const override {
    PrefixCache::Match best;
    // A worker wider than a domain has lanes that NVLink does not join.
    if (workers_per_domain_ == 0) return best;
    const int first = worker.index() / workers_per_domain_ * workers_per_domain_;
    for (int peer = first; peer < std::min(first + workers_per_domain_, pools_.front().count); ++peer) {
      for (const Lane& other : workers_[peer].lanes()) {
        if (&other == &lane) continue;
        const PrefixCache::Match match = other.prefix.match(request.arrival.blocks);
        best = {std::max(best.in_hbm, match.in_hbm), std::max(best.anywhere, match.anywhere)};
      }
    }
    return best;
  }

  void complete(RequestId id, Instant now) override {
    for (Observer* observer : observers_) observer->completed(requests_[id], now);
    retire(id);
  }

  void stepped(const StepRecord& record) override {
    for (Observer* observer : observers_) observer->stepped(record);
  }

  Worker& worker(int index) override { return workers_[index]; }

  bool is_serving() const override {
    return std::ranges::none_of(pools_, [&](const PoolState& pool) {
      return std::ranges::all_of(std::span(workers_).subspan(pool.first, pool.count), &Worker::is_stopped);
    });
  }

  void turn_away(RequestId id, Rejection reason) override {
    for (Observer* observer : observers_) observer->rejected(requests_[id], reason, now_);
    retire(id);
  }

  std::vector<RequestId> stop_workers(std::span<const int> workers) override {
    for (const int index : workers) workers_[index].stop(now_);
    const auto is_stopped = [&](int index) { return index != kAnywhere && workers_[index].is_stopped(); };
    const auto is_cut_off = [&](RequestId id) {
      return is_stopped(requests_[id].worker) || is_stopped(sources_[id].worker);
    };
    for (EventQueue<Event> old = std::exchange(events_, {}); !old.empty();) {
      const Instant time = old.next_time();
      const Event event = old.take();
      const bool is_void =
          event.kind == Event::Kind::wake ? is_stopped(event.subject) : is_cut_off(event.subject);
      if (!is_void) events_.schedule(time, event);
    }
    for (const RequestId id : retired_) requests_[id].worker = kAnywhere;
    std::vector<RequestId> cut_off;
    for (RequestId id = 0; id < std::ssize(requests_); ++id) {
      if (!is_cut_off(id)) continue;
      cut_off.push_back(id);
      if (!is_stopped(requests_[id].worker)) workers_[requests_[id].worker].withdraw(id, now_);
      if (is_stopped(sources_[id].worker)) sources_[id] = {};
      release_source(id);
    }
    std::ranges::sort(cut_off, {}, [&](RequestId id) { return requests_[id].number; });
    return cut_off;
  }

 protected:
  // Does whatever comes next, unless nothing does by `until`.
  bool take_next(Clients& clients, std::optional<Instant> until) {
    const std::optional<Instant> due = clients.due();
    if (supervision_ && supervise_before(earlier(due, until))) return true;
    const bool is_clients_turn = due && (events_.empty() || *due <= events_.next_time());
    if (!is_clients_turn && events_.empty()) return false;
    const Instant time = is_clients_turn ? *due : events_.next_time();
    if (until && time > *until) return false;
    advance_to(time);
    if (is_clients_turn) {
      submit(clients.send(now_));
    } else {
      handle(events_.take());
    }
    return true;
  }

  bool supervise_before(std::optional<Instant> next) {
    if (!events_.empty()) next = earlier(next, events_.next_time());
    const std::optional<Instant> due = supervision_->due_before(next);
    if (!due) return false;
    advance_to(*due);
    supervision_->act(now_);
    return true;
  }

  void add_pool(const WorkerModel& model, int workers) {
    const int first = pools_.empty() ? 0 : pools_.back().count;
    pools_.push_back({RoundPricer(model), make_router(fleet_.service().options.router), first, workers});
  }

  void advance_to(Instant time) {
    if (time <= now_) return;
    for (Observer* observer : observers_)
      observer->time_passed(now_, time, {running_, in_flight_ - running_});
    now_ = time;
  }

  RequestId adopt(Submission submission) {
    if (retired_.empty()) {
      retired_.push_back(static_cast<RequestId>(requests_.size()));
      requests_.emplace_back();
      sources_.emplace_back();
    }
    const RequestId id = retired_.back();
    retired_.pop_back();
    Request& request = requests_[id];
    const std::uint32_t ticket = request.ticket;
    request = {};
    static_cast<Submission&>(request) = std::move(submission);
    request.ticket = ticket;
    request.number = submitted_++;
    ++in_flight_;
    return id;
  }

  void retire(RequestId id) {
    --in_flight_;
    retired_.push_back(id);
  }

  void submit(Submission submission) {
    const RequestId id = adopt(std::move(submission));
    Request& request = requests_[id];
    const Lengths lengths{request.arrival.input, request.arrival.output};
    for (Observer* observer : observers_) observer->submitted(request, now_);
    const bool is_too_long = lengths.input + lengths.output > fleet_.service().model.max_context;
    if (is_too_long || !fleet_.holds(lengths)) {
      turn_away(id, is_too_long ? Rejection::beyond_context : Rejection::beyond_cache);
    } else if (supervision_) {
      supervision_->send(id, now_);
    } else {
      dispatch(id);
    }
  }

  void dispatch(RequestId id) override {
    Request& request = requests_[id];
    const Lengths lengths{request.arrival.input, request.arrival.output};
    if (request.head_start > 0) {
      request.generated = request.head_start;
      send_to_decode(id);
    } else {
      const int worker = route(request, pools_.front());
      events_.schedule(intakes_[worker].seen_at(workers_[worker], lengths.input, now_),
                       {Event::Kind::reach_worker, id});
    }
  }

  int route(Request& request, PoolState& pool) {
    const Destination destination =
        pool.router->route(request, std::span(workers_).subspan(pool.first, pool.count));
    request.worker = pool.first + destination.worker;
    request.lane = destination.lane;
    workers_[request.worker].expect(request);
    return request.worker;
  }

  void send_to_decode(RequestId id) {
    if (supervision_ && !is_serving()) {
      release_source(id);
      supervision_->retry(id, now_);
      return;
    }
    requests_[id].arrives_prefilled = true;
    workers_[route(requests_[id], pools_.back())].enqueue(id, now_);
  }

  void release_source(RequestId id) {
    const Holding source = std::exchange(sources_[id], {});
    if (source.worker != kAnywhere) workers_[source.worker].release(source, requests_[id], now_);
  }

  void hand_off(RequestId id) {
    Request& request = requests_[id];
    sources_[id] = request;
    if (request.generated < request.arrival.output) {
      send_to_decode(id);
      return;
    }
    request.first_token = now_;
    release_source(id);
    complete(id, now_);
  }

  virtual void received(RequestId /*id*/) {}

  void handle(const Event& event) {
    switch (event.kind) {
      case Event::Kind::reach_worker:
        workers_[requests_[event.subject].worker].enqueue(event.subject, now_);
        break;
      case Event::Kind::wake:
        workers_[event.subject].wake(event.ticket, now_);
        break;
      case Event::Kind::hand_off:
        hand_off(event.subject);
        break;
      case Event::Kind::receive:
        release_source(event.subject);
        received(event.subject);
        workers_[requests_[event.subject].worker].receive(event.subject, now_);
        break;
    }
  }

  void audit() const {
    for (const Worker& worker : workers_) {
      if (worker.load() > 0) {
        throw std::logic_error(fmt::format("the simulation stalled at {}: {} requests wait on worker {} ({})",
                                           show(now_ - Instant()), worker.load(), worker.index(),
                                           to_string(worker.model().layout())));
      }
    }
    for (const Worker& worker : workers_) {
      for (const Lane& lane : worker.lanes()) {
        if (lane.free_bytes() == lane.capacity && lane.promised == 0 && lane.prefill_backlog == 0 &&
            in_flight_ == 0)
          continue;
        throw std::logic_error(fmt::format("worker {} did not give back all its cache", worker.index()));
      }
    }
  }

  const Fleet& fleet_;
  std::vector<Observer*> observers_;
  std::vector<PoolState> pools_;
  std::vector<Worker> workers_;
  std::vector<Intake> intakes_;
  int workers_per_domain_ = 0;

  std::vector<Request> requests_;
  std::vector<Holding> sources_;  // for each request, its cache on a prefill worker
  std::vector<RequestId> retired_;
  std::int64_t submitted_ = 0;
  int in_flight_ = 0;
  int running_ = 0;

  EventQueue<Event> events_;
  Instant now_;
  std::optional<Supervision> supervision_;
};

class Live final : public Simulation, public LiveSimulation {
 public:
  Live(const Fleet& fleet, LiveClients& clients, std::vector<Observer*> observers)
      : Simulation(fleet, all_workers(fleet.deployment()), std::move(observers)),
        clients_(clients),
        has_news_(workers_.size()) {}

  Instant now() const override { return now_; }

  std::optional<Instant> next_event() const override {
    std::optional<Instant> next = clients_.due();
    if (!events_.empty()) next = earlier(next, events_.next_time());
    return supervision_ ? earlier(next, supervision_->due_before(now_ + kHour)) : next;
  }

  bool run_until(Instant time, int most_events) override {
    for (; most_events > 0; --most_events) {
      if (take_next(clients_, time)) continue;
      advance_to(time);
      return true;
    }
    return false;
  }

  void drop_abandoned() override {
    for (Worker& worker : workers_) worker.look_for_abandoned(now_);
  }
  void ask_supervisor() override { supervision_->ask_for_next_turn(); }

  void report_tokens(const TokenReport& report) override {
    for (const int worker : std::exchange(with_news_, {})) {
      has_news_[worker] = false;
      workers_[worker].report_tokens(report);
    }
  }

  std::span<const Worker> workers() const override { return workers_; }
  bool is_serving() const override { return Simulation::is_serving(); }

  void admitted(RequestId id) override { clients_.admitted(requests_[id], now_); }
  bool is_abandoned(RequestId id) const override { return clients_.has_left(requests_[id]); }
  void stepped(const StepRecord& record) override {
    Simulation::stepped(record);
    note_news(record.worker);
  }
  void received(RequestId id) override { note_news(requests_[id].worker); }

 private:
  void note_news(int worker) {
    if (has_news_[worker]) return;
    has_news_[worker] = true;
    with_news_.push_back(worker);
  }

  LiveClients& clients_;
  std::vector<bool> has_news_;
  std::vector<int> with_news_;
};

}  // namespace

WorkerCounts all_workers(const Deployment& deployment) {
  return {deployment.prefill ? deployment.replicas * deployment.prefill->pool.workers : 0,
          deployment.replicas * deployment.decode.pool.workers};
}

std::unique_ptr<LiveSimulation> start_live(const Fleet& fleet, LiveClients& clients,
                                           const std::vector<Observer*>& others) {
  std::vector<Observer*> observers = others;
  observers.push_back(&clients);
  return std::make_unique<Live>(fleet, clients, std::move(observers));
}

void simulate(const Fleet& fleet, WorkerCounts workers, Clients& clients, Stopwatch& stopwatch,
              const std::vector<Observer*>& others) {
  std::vector<Observer*> observers = {&clients, &stopwatch};
  observers.insert(observers.end(), others.begin(), others.end());
  Simulation(fleet, workers, std::move(observers)).run(clients, stopwatch);
}

}  // namespace racktwin
