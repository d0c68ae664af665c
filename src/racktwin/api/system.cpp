#include "racktwin/api/system.hpp"

#include <nlohmann/json.hpp>

#include "racktwin/api/output.hpp"
#include "racktwin/core/arithmetic.hpp"
#include "racktwin/facility/rack_power.hpp"

namespace racktwin {

SystemResult describe_system(const SystemRequest& request) {
  const System system = load_system(request.system);
  const int trays = divide_up(request.budget.on(system).value_or(system.gpus_per_domain()), system.tray.gpus);
  const int gpus = trays * system.tray.gpus;
  const int cpus = trays * system.tray.cpus;
  const int domains = divide_up(trays, system.nvlink.compute_trays);
  return {.system = system,
          .gpus = gpus,
          .cpus = cpus,
          .compute_trays = trays,
          .switch_trays = domains * system.nvlink.switch_trays,
          .nvlink_domains = domains,
          .nvlink_links = std::int64_t{gpus} * system.nvlink.links_per_gpu,
          .hbm = system.gpu.hbm * gpus,
          .cpu_memory = system.cpu.memory * cpus,
          .hbm_bandwidth = system.gpu.hbm_bandwidth * gpus,
          .nvlink_bandwidth = 2 * system.nvlink.gpu_bandwidth() * gpus,
          .scale_out_bandwidth = system.scale_out.nic_bandwidth * gpus,
          .fp4 = system.gpu.fp4 * gpus,
          .fp8 = system.gpu.fp8 * gpus,
          .bf16 = system.gpu.bf16 * gpus,
          .max_power = wall_power_per_gpu(system, rack_design(system), system.gpu.max_power) * gpus};
}

std::string to_json(const SystemResult& result) {
  ResultJson figures = ResultJson::array();
  for (const Figure& figure : result.system.figures) {
    figures.push_back({{"key", figure.key},
                       {"value", figure.value},
                       {"source", figure.source},
                       {"assumed", figure.assumed}});
  }
  return json_document({
      {"system", result.system.name},
      {"description", result.system.description},
      {"gpus", result.gpus},
      {"cpus", result.cpus},
      {"compute_trays", result.compute_trays},
      {"switch_trays", result.switch_trays},
      {"nvlink_domains", result.nvlink_domains},
      {"nvlink_links", result.nvlink_links},
      {"nics", result.gpus},
      {"hbm_bytes", whole_bytes(result.hbm)},
      {"cpu_memory_bytes", whole_bytes(result.cpu_memory)},
      {"hbm_bytes_per_s", result.hbm_bandwidth.value()},
      {"nvlink_bytes_per_s", result.nvlink_bandwidth.value()},
      {"scale_out_one_way_bytes_per_s", result.scale_out_bandwidth.value()},
      {"dense_flop_per_s",
       {{"fp4", result.fp4.value()}, {"fp8", result.fp8.value()}, {"bf16", result.bf16.value()}}},
      {"max_power_kw", result.max_power / kKilowatt},
      {"usd_per_gpu_hour", rounded(result.system.price.per_gpu / kDollarPerHour)},
      {"price_basis", result.system.price.basis},
      {"figures", figures},
  });
}

}  // namespace racktwin
