#pragma once

#include <optional>

#include "racktwin/serving/worker_model.hpp"

namespace racktwin {

// The lengths of one request.
struct Lengths {
  int input = 0;
  int output = 0;
};

// A deployment of a service, lowered and priced: what a simulation runs on. The service must outlive it.
class Fleet {
 public:
  Fleet(const Service& service, const Deployment& deployment, Lengths typical);

  const Service& service() const { return decode_.service(); }
  const Deployment& deployment() const { return deployment_; }
  const std::optional<WorkerModel>& prefill() const { return prefill_; }
  const WorkerModel& decode() const { return decode_; }

  bool hands_off_across_domains() const;
  // Whether such a request, alone, fits the cache of every worker that it passes.
  bool holds(Lengths request) const;
  // Throws Infeasible if not, with the shortfall and the fewest GPUs that would do.
  void require_room_for(Lengths request) const;

 private:
  Deployment deployment_;
  std::optional<WorkerModel> prefill_;
  WorkerModel decode_;
};

// The layout with the fewest GPUs whose worker holds the model and one such request, if any does.
std::optional<Layout> smallest_layout(const Service& service, WorkerRole role, Lengths request);

// The same, as the end of a message.
std::string fewest_gpus_advice(const Service& service, WorkerRole role, Lengths request);

}  // namespace racktwin
