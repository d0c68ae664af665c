#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "racktwin/hardware/system.hpp"
#include "racktwin/options/schema.hpp"
#include "racktwin/questions/machine.hpp"

namespace racktwin {

struct SystemRequest {
  std::string system = kDefaultSystem;
  Budget budget;  // default: one NVLink domain
  bool with_sources = false;
};
void declare(Schema& schema, SystemRequest& request);

// Totals, derived from the parts, over the whole trays that hold the budget.
struct SystemResult {
  System system;
  int gpus = 0;
  int cpus = 0;
  int compute_trays = 0;
  int switch_trays = 0;
  int nvlink_domains = 0;
  std::int64_t nvlink_links = 0;
  Bytes hbm;
  Bytes cpu_memory;
  BytesPerSecond hbm_bandwidth;
  BytesPerSecond nvlink_bandwidth;     // both ways, summed
  BytesPerSecond scale_out_bandwidth;  // one way
  FlopsPerSecond fp4, fp8, bf16;
  Watts max_power;
  bool with_sources = false;
  std::vector<std::string> assumptions;  // beside its assumed figures
};

SystemResult describe_system(const SystemRequest& request);

}  // namespace racktwin
