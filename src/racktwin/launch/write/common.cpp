#include "racktwin/launch/write/common.hpp"

#include <bit>
#include <cmath>

#include "racktwin/core/error.hpp"

namespace racktwin::launch {

void refuse_unwritten(std::string_view engine, std::string_view priced, std::string_view mend) {
  throw Infeasible("nothing is exported, as {} has no setting for {}, which was priced; {}", engine, priced,
                   mend);
}

void set_offloaded_weights(EngineSettings& settings, const WorkerOrder& order) {
  if (const Bytes offloaded = order.service->options.offloaded_weights; offloaded > Bytes())
    settings.set("cpu-offload-gb", std::ceil(offloaded / kGibibyte));
}

std::string_view cache_dtype(const WorkerOrder& order) {
  const Format cache = order.service->cache_format;
  return cache == Format::fp8 || cache == Format::nvfp4 ? name_of(cache) : "auto";
}

void size_deepep_queue(EngineSettings& settings, int tokens) {
  constexpr unsigned kDefaultDepth = 1024;
  if (const unsigned depth = std::bit_ceil(2U * (tokens + 1)); depth > kDefaultDepth)
    settings.set_variable("NVSHMEM_QP_DEPTH", depth);
}

std::string url_of(const Address& address) {
  return fmt::format("\"http://{}:{}\"", address.host, address.port);
}

// SGLang's takes no name for its own host, only an address.
void add_router_flags(CommandText& command, const FrontEndOrder& order) {
  constexpr int kMetricsOffset = 21'000;
  if (order.prefill.empty()) command.add("--worker-urls");
  for (const Address& each : order.decode)
    command.add((order.prefill.empty() ? "" : "--decode ") + url_of(each));
  command
      .add("--policy", order.policy == "round-robin"   ? "round_robin"
                       : order.policy == "cache-aware" ? "cache_aware"
                                                       : "power_of_two")
      .add(fmt::format(R"sh(--host "$(address_of "{}")" --port {})sh", order.own.host, order.own.port))
      .add("--prometheus-host 127.0.0.1 --prometheus-port", order.own.port + kMetricsOffset);
}

}  // namespace racktwin::launch
