#include "racktwin/serving/simulator.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "racktwin/core/interrupt.hpp"
#include "racktwin/serving/simulation.hpp"

namespace racktwin {

Simulation::Simulation(const PricedDeployment& priced, const Cluster& cluster,
                       std::vector<Observer*> observers)
    : priced_(priced), observers_(std::move(observers)) {
  const Deployment& deployment = priced.deployment();
  pools_.reserve(cluster.workers.size());
  for (int first = 0; const WorkerModel& model : priced.pools()) {
    const int count = cluster.workers[pools_.size()];
    pools_.push_back({RoundPricer(model), first, count});
    first += count;
  }
  workers_.reserve(pools_.back().first + pools_.back().count);
  for (PoolState& pool : pools_) {
    for (int at = 0; at < pool.count; ++at) workers_.emplace_back(pool.first + at, pool.pricer, *this);
  }
  intakes_.resize(workers_.size());
  // Replicas that fit a domain share it as far as they fit; larger ones fill domains with workers of one
  // kind.
  const int domain = priced.service().platform.system.gpus_per_domain();
  const Pool entry = deployment.entry().pool;
  const int per_domain = priced.hands_off_across_domains()
                             ? domain / entry.layout.gpus()
                             : domain / deployment.gpus_per_replica() * entry.workers;
  for (Observer* observer : observers_) {
    auto* controller = dynamic_cast<Controller*>(observer);
    if (controller == nullptr) continue;
    if (!control_) control_.emplace(*this);
    control_->add(*controller);
  }
  for (PoolState& pool : pools_) {
    pool.routers.resize(control_ ? 1 : cluster.groups);
    std::ranges::generate(pool.routers, [&] {
      const bool encodes = pool.pricer.model().role() == WorkerRole::encode;
      return make_router(encodes ? ServingOptions().router : priced.service().options.router);
    });
  }
  const PoolState& first = pools_.front();
  outer_cache_.emplace(priced, std::span(workers_).first(first.count), per_domain,
                       first.count / static_cast<int>(first.routers.size()));
}

void Simulation::run(Clients& clients, const Stopwatch& stopwatch) {
  clients.recall([&](const Submission& past) { recall(past); });
  for (unsigned turn = 1; !stopwatch.is_done(); ++turn) {
    if (turn % 1024 == 0) check_interrupt();
    if (take_next(clients, std::nullopt)) continue;
    audit();
    return;
  }
}

void Simulation::wake_at(Instant time, int worker, std::uint32_t ticket) {
  events_.schedule(time, {Event::Kind::wake, worker, ticket});
}

void Simulation::hand_off_at(Instant time, RequestId id) {
  events_.schedule(time, {Event::Kind::hand_off, id});
}

void Simulation::encoded(RequestId id, Instant now) {
  const Seconds passing =
      priced_.entry().embedding_time(requests_[id].arrival.visual.tokens, priced_.hands_off_across_domains());
  events_.schedule(now + passing, {Event::Kind::encoded, id});
}

void Simulation::dropped(RequestId id) {
  release_source(id);
  turn_away(id, Rejection::lost);
}

Instant Simulation::pull_cache(RequestId id, Instant now) {
  const Holding& source = sources_[id];
  if (source.worker == kAnywhere) return now;
  Instant& link_free = workers_[source.worker].lane(source.lane).fabric_free;
  link_free =
      std::max(now, link_free) + priced_.entry().handoff_time(priced_.decode(), requests_[id].arrival.input,
                                                              priced_.hands_off_across_domains());
  const std::optional<StepRecord>& step = workers_[requests_[id].worker].step();
  return link_free + priced_.decode().handoff_delay(step ? step->round.period : Seconds());
}

void Simulation::complete(RequestId id, Instant now) {
  for (Observer* observer : observers_) observer->completed(requests_[id], now);
  retire(id);
}

void Simulation::stepped(const StepRecord& record) {
  for (Observer* observer : observers_) observer->stepped(record);
}

bool Simulation::is_serving() const {
  return std::ranges::none_of(pools_, [&](const PoolState& pool) {
    return std::ranges::all_of(std::span(workers_).subspan(pool.first, pool.count), &Worker::is_closed);
  });
}

void Simulation::turn_away(RequestId id, Rejection reason) {
  for (Observer* observer : observers_) observer->rejected(requests_[id], reason, now_);
  retire(id);
}

std::vector<RequestId> Simulation::stop_workers(std::span<const int> workers) {
  for (const int index : workers) {
    workers_[index].stop(now_);
    if (index < pools_.front().count) outer_cache_->equip(workers_[index]);
    intakes_[index] = {};
  }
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

bool Simulation::take_next(Clients& clients, std::optional<Instant> until) {
  const std::optional<Instant> due = clients.due();
  if (control_ && control_before(earlier(due, until))) return true;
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

bool Simulation::control_before(std::optional<Instant> next) {
  if (!events_.empty()) next = earlier(next, events_.next_time());
  const std::optional<Instant> due = control_->due_before(next);
  if (!due) return false;
  advance_to(*due);
  control_->act(now_);
  return true;
}

void Simulation::advance_to(Instant time) {
  if (time <= now_) return;
  for (Observer* observer : observers_) observer->time_passed(now_, time, {running_, in_flight_ - running_});
  now_ = time;
}

RequestId Simulation::adopt(Submission submission) {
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
  request.generated = request.head_start;
  request.number = submitted_++;
  request.accept_length = priced_.service().accept_length_of(request.number);
  if (const auto& adapters = priced_.service().adapters)
    request.adapter = adapters->assign(request.arrival, request.number);
  ++in_flight_;
  return id;
}

void Simulation::retire(RequestId id) {
  --in_flight_;
  // Assigning an empty one would keep the room of its blocks.
  const Arrival freed = std::exchange(requests_[id].arrival, {});
  retired_.push_back(id);
}

// Sessions are dealt to the lanes in turn, unless the router has a place for each.
void Simulation::recall(Submission past) {
  if (const auto& adapters = priced_.service().adapters) adapters->assign(past.arrival, 0);
  PoolState& pool = pools_.front();
  const int groups = static_cast<int>(pool.routers.size());
  const int width = priced_.entry().layout().dp;
  const int lanes = pool.count / groups * width;
  const int group = past.session % groups;
  const int lane =
      group * lanes + pool.routers[group]->recall(past.arrival, past.session / groups % lanes, lanes);
  workers_[lane / width].recall(past.arrival, lane % width);
}

void Simulation::submit(Submission submission) {
  const RequestId id = adopt(std::move(submission));
  Request& request = requests_[id];
  const Lengths lengths{request.arrival.input, request.arrival.output};
  for (Observer* observer : observers_) observer->submitted(request, now_);
  const bool is_too_long = lengths.input + lengths.output > priced_.service().model.max_context;
  if (is_too_long || !priced_.holds(lengths)) {
    turn_away(id, is_too_long ? Rejection::beyond_context : Rejection::beyond_cache);
  } else if (control_) {
    control_->send(id, now_);
  } else {
    dispatch(id);
  }
}

void Simulation::dispatch(RequestId id) {
  // One that the run found under way is past its prefill.
  if (requests_[id].generated > 0 && priced_.deployment().is_split()) return send_to_decode(id);
  if (priced_.deployment().has_encoders() && requests_[id].needs_encoding())
    return workers_[route(requests_[id], pools_.back())].enqueue(id, now_);
  route(requests_[id], pools_.front());
  take_in(id);
}

void Simulation::take_in(RequestId id) {
  const int worker = requests_[id].worker;
  events_.schedule(intakes_[worker].seen_at(workers_[worker], requests_[id].arrival.input, now_),
                   {Event::Kind::reach_worker, id});
}

int Simulation::route(Request& request, PoolState& pool) {
  const int groups = static_cast<int>(pool.routers.size());
  const int group = request.session % groups;
  const int size = pool.count / groups;
  const int first = pool.first + group * size;
  const Destination destination =
      pool.routers[group]->route(request, std::span(workers_).subspan(first, size));
  request.worker = first + destination.worker;
  request.lane = destination.lane;
  request.expected_hit = destination.cached;
  workers_[request.worker].expect(request);
  return request.worker;
}

void Simulation::send_to_decode(RequestId id) {
  if (control_ && !is_serving()) {
    release_source(id);
    control_->retry(id, now_);
    return;
  }
  requests_[id].arrives_prefilled = true;
  workers_[route(requests_[id], pools_[priced_.deployment().decoding_place()])].enqueue(id, now_);
}

void Simulation::release_source(RequestId id) {
  const Holding source = std::exchange(sources_[id], {});
  if (source.worker != kAnywhere) workers_[source.worker].release(source, requests_[id], now_);
}

void Simulation::hand_off(RequestId id) {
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

void Simulation::handle(const Event& event) {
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
    case Event::Kind::encoded:
      requests_[event.subject].worker = kAnywhere;
      control_ ? control_->send(event.subject, now_) : dispatch(event.subject);
      break;
    case Event::Kind::receive:
      release_source(event.subject);
      received(event.subject);
      workers_[requests_[event.subject].worker].receive(event.subject, now_);
      break;
  }
}

void Simulation::audit() const {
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

Cluster whole_cluster(const Deployment& deployment) {
  Cluster cluster;
  for (const PoolSettings& pool : deployment.pools)
    cluster.workers.push_back(deployment.replicas * pool.pool.workers);
  return cluster;
}

void simulate(const PricedDeployment& priced, const Cluster& cluster, Clients& clients, Stopwatch& stopwatch,
              const std::vector<Observer*>& others) {
  std::vector<Observer*> observers = {&clients, &stopwatch};
  observers.insert(observers.end(), others.begin(), others.end());
  Simulation(priced, cluster, std::move(observers)).run(clients, stopwatch);
}

}  // namespace racktwin
