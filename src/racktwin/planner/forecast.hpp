#pragma once

#include "racktwin/planner/shapes.hpp"

namespace racktwin {

// What the closed forms expect of whole deployments, for one question.
class Forecast {
 public:
  Forecast(const System& system, const PlanQuestion& question, const WorkerCurves& curves)
      : system_(system), question_(question), curves_(curves) {}

  // The fewest requests a second that a shape must serve under the load.
  PerSecond demand(const PoolKinds& shape, const Workload& load) const;
  int encoders_for(PerSecond requests) const;

  // The merit of a shape's best deployment, as a Plan counts it. Where the load has arrivals, the division
  // does not matter. Of two that tie in output, the one whose other pool has more to spare gets a little
  // more.
  double merit(const PoolKinds& shape, Division division) const;
  // No higher rate could hold.
  PerSecond most_rate(const PoolKinds& shape, const Deployment& deployment) const;

  // The ways of dividing the budget for the most output, with the smallest replicas first.
  std::vector<Division> divisions(const std::vector<PoolKinds>& shapes, bool is_rough) const;

 private:
  const System& system_;
  const PlanQuestion& question_;
  const WorkerCurves& curves_;
};

}  // namespace racktwin
