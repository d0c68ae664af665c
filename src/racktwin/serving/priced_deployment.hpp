#pragma once

#include <optional>

#include "racktwin/serving/worker/model.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// A deployment of a service, lowered and priced: what a simulation runs on. The service must outlive it.
class PricedDeployment {
 public:
  PricedDeployment(const Service& service, const Deployment& deployment, Lengths typical);

  const Service& service() const { return decode().service(); }
  const Deployment& deployment() const { return deployment_; }
  // In the order of the deployment's pools.
  const std::vector<WorkerModel>& pools() const { return pools_; }
  const WorkerModel& entry() const { return pools_.front(); }
  const WorkerModel& decode() const { return pools_[deployment_.decoding_place()]; }

  bool hands_off_across_domains() const;
  TierSizes tier_sizes() const;
  // Whether such a request, alone, fits the cache of every worker that it passes.
  bool holds(Lengths request) const;
  // Throws Infeasible if not, with the shortfall and the fewest GPUs that would do.
  void require_room_for(Lengths request) const;

 private:
  Deployment deployment_;
  std::vector<WorkerModel> pools_;
};

// The layout with the fewest GPUs whose worker holds the model and one such request, if any does.
std::optional<Layout> smallest_layout(const Service& service, WorkerRole role, Lengths request);

// The same, as the end of a message.
std::string fewest_gpus_advice(const Service& service, WorkerRole role, Lengths request);

}  // namespace racktwin
