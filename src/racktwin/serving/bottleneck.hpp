#pragma once

#include <string>

#include "racktwin/serving/measurement.hpp"

namespace racktwin {

struct Bottleneck {
  // prefill, batch_limit, kv_cache, adapter_slots or encode where requests queue for one; otherwise what
  // takes most of the decode pool's time: memory_bandwidth, compute, communication or latency.
  std::string name;
  std::string reason;
};

Bottleneck find_bottleneck(const PricedDeployment& priced, const Measurement& measurement);

}  // namespace racktwin
