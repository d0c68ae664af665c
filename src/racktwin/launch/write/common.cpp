#include "racktwin/launch/write/common.hpp"

#include "racktwin/core/text.hpp"

namespace racktwin::launch {

int lane_batch(const Worker& worker) {
  return divide_up(worker.settings.max_batch.value_or(1), worker.layout().dp);
}

std::string url_of(const Address& address) {
  return fmt::format("\"http://{}:{}\"", address.host, address.port);
}

void add_router_flags(CommandText& command, const FrontEndOrder& order) {
  constexpr int kMetricsOffset = 21'000;
  if (order.prefill.empty()) command.add("--worker-urls");
  for (const Address& each : order.decode)
    command.add((order.prefill.empty() ? "" : "--decode ") + url_of(each));
  command.add("--policy", order.policy == "round-robin"   ? "round_robin"
                          : order.policy == "cache-aware" ? "cache_aware"
                                                          : "power_of_two");
  command.add(fmt::format("--host 0.0.0.0 --port {} --prometheus-port {} --worker-startup-timeout-secs 3600",
                          order.port, order.port + kMetricsOffset));
}

}  // namespace racktwin::launch
