#pragma once

#include "racktwin/hardware/system.hpp"
#include "racktwin/serving/deployment.hpp"

// Which nodes and GPUs of a Slurm job each worker gets. Engines want the same number of GPUs on each of a
// worker's nodes, and Slurm segments of one size but for the last, so this can take more nodes than the
// priced seating.
namespace racktwin::launch {

struct WorkerSeat {
  bool is_prefill = false;
  std::vector<int> nodes;  // ascending
  int first_gpu = 0;       // the same on each node
};

struct JobSeating {
  int nodes = 0;
  int segment = 1;    // nodes that Slurm keeps in one NVLink domain
  int remainder = 0;  // the nodes of the last segment, if it is shorter
  // Whether a worker or a replica that was priced inside a domain has too many nodes for one.
  bool crosses_more_domains = false;
  std::vector<WorkerSeat> workers;  // replica by replica
};

// For a worker that is seated by itself: the most that its nodes can all have.
int gpus_per_node(const Layout& layout, const System& system);

// With the fewest nodes. A worker, and a replica of split pools, lies in one segment if it fits a domain.
JobSeating seat_job(const Deployment& deployment, const System& system);

}  // namespace racktwin::launch
