#pragma once

#include "racktwin/hardware/system.hpp"
#include "racktwin/launch/script.hpp"

namespace racktwin::launch {

inline constexpr const char* kJobFile = "job.sbatch";

struct Allocation {
  int nodes = 1;
  int segment = 1;  // nodes that must share an NVLink domain
  int gpus_per_node = 1;
  // Of the nodes, those of a shorter last segment. They are a second component of the job.
  int remainder = 0;
  bool shares_node = false;  // with other jobs
};

// Adds the job, whose `body` has the arrays `node` and `step`, and topology.conf where a domain has several
// nodes. `target` is the software that the job starts.
void add_slurm_files(Bundle& bundle, const System& system, const Allocation& allocation,
                     std::string_view target, std::string_view body);

}  // namespace racktwin::launch
