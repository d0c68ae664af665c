#pragma once

#include <memory>

#include "racktwin/serving/cache/outer_cache.hpp"
#include "racktwin/serving/control/control_loop.hpp"
#include "racktwin/serving/routers/router.hpp"
#include "racktwin/serving/simulator.hpp"
#include "racktwin/serving/worker/intake.hpp"

namespace racktwin {

// The event loop behind simulate(), in simulator.cpp. start_live() extends it.
class Simulation : public ControlledHost {
 public:
  Simulation(const PricedDeployment& priced, const Cluster& cluster, std::vector<Observer*> observers);
  void run(Clients& clients, const Stopwatch& stopwatch);

  Request& request(RequestId id) override { return requests_[id]; }
  void wake_at(Instant time, int worker, std::uint32_t ticket) override;
  void receive_at(Instant time, RequestId id) override { events_.schedule(time, {Event::Kind::receive, id}); }
  void hand_off_at(Instant time, RequestId id) override;
  void encoded(RequestId id, Instant now) override;
  void running_changed(int by) override { running_ += by; }
  void admitted(RequestId /*id*/) override {}
  bool is_abandoned(RequestId /*id*/) const override { return false; }
  void dropped(RequestId id) override;
  Instant pull_cache(RequestId id, Instant now) override;
  OuterCache& outer_cache() override { return *outer_cache_; }
  void complete(RequestId id, Instant now) override;
  void stepped(const StepRecord& record) override;

  Worker& worker(int index) override { return workers_[index]; }
  bool is_serving() const override;
  void dispatch(RequestId id) override;
  void turn_away(RequestId id, Rejection reason) override;
  std::vector<RequestId> stop_workers(std::span<const int> workers) override;

 protected:
  struct Event {
    enum class Kind { reach_worker, wake, hand_off, receive, encoded };

    Kind kind;
    int subject;  // a request, or for `wake` a worker
    std::uint32_t ticket = 0;
  };

  // The workers of one role, which lie together in the list of all workers.
  struct PoolState {
    RoundPricer pricer;
    int first = 0;
    int count = 0;
    std::vector<std::unique_ptr<Router>> routers;  // for each group
  };

  // Does whatever comes next, unless nothing does by `until`.
  bool take_next(Clients& clients, std::optional<Instant> until);
  void advance_to(Instant time);
  // Queues a routed request at its worker's intake.
  virtual void take_in(RequestId id);
  virtual void received(RequestId /*id*/) {}

  const PricedDeployment& priced_;
  std::vector<Observer*> observers_;
  std::vector<PoolState> pools_;
  std::vector<Worker> workers_;
  std::vector<Intake> intakes_;
  std::optional<OuterCache> outer_cache_;

  std::vector<Request> requests_;
  std::vector<Holding> sources_;  // for each request, its cache on a prefill worker
  std::vector<RequestId> retired_;
  std::int64_t submitted_ = 0;
  int in_flight_ = 0;
  int running_ = 0;

  EventQueue<Event> events_;
  Instant now_;
  std::optional<ControlLoop> control_;

 private:
  bool control_before(std::optional<Instant> next);

  RequestId adopt(Submission submission);
  void retire(RequestId id);
  void recall(Submission past);
  void submit(Submission submission);
  int route(Request& request, PoolState& pool);
  void send_to_decode(RequestId id);
  void release_source(RequestId id);
  void hand_off(RequestId id);
  void handle(const Event& event);
  void audit() const;
};

}  // namespace racktwin
