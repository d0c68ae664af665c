#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "racktwin/serving/observer.hpp"
#include "racktwin/serving/priced_deployment.hpp"

namespace racktwin {

// Whoever sends the requests. It hears how they end, as any observer does.
class Clients : public Observer {
 public:
  // When the next request is due. Empty while none can be sent.
  virtual std::optional<Instant> due() const = 0;
  virtual Submission send(Instant now) = 0;
  // Tells the requests before the run whose caches may still be held, the oldest first.
  virtual void recall(const std::function<void(const Submission&)>& /*tell*/) {}
};

// Says when a run has seen enough.
class Stopwatch : public Observer {
 public:
  virtual bool is_done() const = 0;
};

// The workers that are simulated.
struct Cluster {
  std::vector<int> workers;  // for each pool
  // Equal groups of them, each behind its own router, which sessions are dealt to in turn. Under a Controller
  // there is one, so that any worker can stand in for one that stops.
  int groups = 1;
};

Cluster whole_cluster(const Deployment& deployment);

// Runs until the stopwatch is done or the clients have nothing left. Work grows with requests and scheduling
// events, not with tokens. A run that ends by itself checks that every request and every byte of cache is
// accounted for. Any of `others` may be a Controller.
void simulate(const PricedDeployment& priced, const Cluster& cluster, Clients& clients, Stopwatch& stopwatch,
              const std::vector<Observer*>& others = {});

}  // namespace racktwin
