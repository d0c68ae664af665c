#pragma once

#include "racktwin/serving/measurement.hpp"

// How each kind of load is brought to its steady state, and measured there.
namespace racktwin {

// A load on some of a deployment's workers.
struct LoadRun {
  const PricedDeployment& priced;
  Cluster cluster;
  Targets targets;
  std::vector<Observer*> observers;

  Measurement record(Clients& clients, Window* window = nullptr) const {
    Recorder recorder(targets, window);
    simulate(priced, cluster, clients, recorder, observers);
    return recorder.finish();
  }
};

Measurement closed_loop(const LoadRun& run, Workload load, const Hopeless& is_hopeless);
Measurement open_loop(const LoadRun& run, const Workload& load, const Hopeless& is_hopeless,
                      const Targets& hoped);
Measurement steady_sessions(const LoadRun& run, const Workload& load, const Hopeless& is_hopeless);
Measurement replayed(const LoadRun& run, ArrivalStream& arrivals, double pace, Window* window);

}  // namespace racktwin
