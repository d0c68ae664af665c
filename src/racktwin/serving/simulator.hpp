#pragma once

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
};

// Says when a run has seen enough.
class Stopwatch : public Observer {
 public:
  virtual bool is_done() const = 0;
};

// For each pool.
using WorkerCounts = std::vector<int>;

WorkerCounts all_workers(const Deployment& deployment);

// Runs this many of the deployment's workers behind one router, until the stopwatch is done or the clients
// have nothing left. Work grows with requests and scheduling events, not with tokens. A run that ends by
// itself checks that every request and every byte of cache is accounted for. Any of `others` may be a
// Controller.
void simulate(const PricedDeployment& priced, const WorkerCounts& workers, Clients& clients,
              Stopwatch& stopwatch, const std::vector<Observer*>& others = {});

}  // namespace racktwin
