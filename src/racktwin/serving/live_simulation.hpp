#pragma once

#include <functional>
#include <memory>
#include <span>

#include "racktwin/serving/simulator.hpp"
#include "racktwin/serving/worker/worker.hpp"

namespace racktwin {

// Clients who may walk away. A request that is dropped for that is reported as lost.
class LiveClients : public Clients {
 public:
  virtual bool has_left(const Request& request) const = 0;
  // Each time that a worker takes the request from its queue.
  virtual void admitted(const Request& request, Instant now) = 0;
};

// The simulation of simulate(), advanced from outside and with no end.
class LiveSimulation {
 public:
  virtual ~LiveSimulation() = default;

  virtual Instant now() const = 0;
  // When it next has something to do. Empty while it waits for a client.
  virtual std::optional<Instant> next_event() const = 0;
  // Stops short, and returns false, after `most_events`.
  virtual bool run_until(Instant time, int most_events) = 0;

  // As in an engine, a worker lets go of requests whose clients have left when its step ends. Call again
  // while any is left: one that is being tokenised or handed off is passed over.
  virtual void drop_abandoned() = 0;
  // The controller's next turn has changed.
  virtual void ask_controllers() = 0;
  // Tells the tokens so far of each request that may have gained some since the last call.
  virtual void report_tokens(const TokenReport& report) = 0;

  virtual std::span<const Worker> workers() const = 0;
  virtual bool is_serving() const = 0;
};

// Tokens are reported step by step only where the deployment's service has `strides` off.
std::unique_ptr<LiveSimulation> start_live(const PricedDeployment& priced, LiveClients& clients,
                                           const std::vector<Observer*>& others);

}  // namespace racktwin
