#pragma once

#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin::testing {

inline Service service_of(const std::string& model, const std::string& engine = "trtllm",
                          const std::string& system = "gb200-nvl72", Format format = Format::fp8) {
  return {{load_system(system), load_engine(engine)}, with_precision(load_model(model), format), Format::fp8};
}

inline Deployment aggregated(const char* pool, std::optional<int> max_batch = std::nullopt) {
  return Deployment::aggregated({parse_pool(pool), max_batch});
}

inline Deployment split(const char* prefill, const char* decode) {
  return Deployment::split({parse_pool(prefill)}, {parse_pool(decode)});
}

inline Workload fixed_load(int input, int output, std::optional<int> concurrency = std::nullopt) {
  return {.input = {input, input}, .output = {output, output}, .concurrency = concurrency};
}

inline Measurement run(const Service& service, const Deployment& deployment, const Workload& load) {
  return serve(PricedDeployment(service, deployment, typical_lengths(load)), load);
}

// Resizes the HBM so that each rank's cache holds `tokens`.
inline void shrink_cache(Service& service, const Deployment& deployment, double tokens) {
  service.options.memory_utilization = 1;
  const PricedDeployment priced(service, deployment, {1000, 1000});
  Bytes spare = priced.decode().memory().cache - priced.decode().memory().footprint.at(tokens);

  spare = std::min(spare, priced.entry().memory().cache - priced.entry().memory().footprint.at(tokens));
  service.platform.system.gpu.hbm -= spare;
}

}  // namespace racktwin::testing
