#pragma once

#include "racktwin/hardware/group.hpp"
#include "racktwin/training/layout.hpp"

namespace racktwin::training {

// Where a split's groups sit. Ranks fill NVLink domains in order, and a domain takes only whole tensor,
// context and expert groups where they fit in one: with ep=64, 64 of 72 GPUs.
struct Seating {
  Seating(const Split& split, int gpus_per_domain);

  int per_domain = 1;  // GPUs in use in a full domain
  int domains = 1;
  GroupSpan tensor, context, expert, expert_tensor;
  GroupSpan data;         // the replicas of a dense weight: cp x dp
  GroupSpan expert_data;  // those of an expert
  bool pipeline_crosses = false;
};

}  // namespace racktwin::training
