#include "racktwin/commands/system.hpp"

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/facility/rack_power.hpp"
#include "racktwin/hardware/unvalidated.hpp"

namespace racktwin {

void declare(Schema& schema, SystemRequest& request) {
  schema.about("Describe a machine, from its parts", "racktwin system gb300-nvl72");
  schema.text("NAME", "", "The system, as for --system", request.system).names("systems");
  declare_system(schema, request.system);
  declare_budget(schema, request.budget);
  schema.toggle("--sources", "List every figure with its source", request.with_sources);
}

SystemResult describe_system(const SystemRequest& request) {
  const System system = load_system(request.system);
  const int trays = divide_up(request.budget.on(system).value_or(system.gpus_per_domain()), system.tray.gpus);
  const int gpus = trays * system.tray.gpus;
  const int cpus = trays * system.tray.cpus;
  const int domains = divide_up(trays, system.nvlink.compute_trays);
  std::vector<std::string> assumptions;
  mark_unvalidated(assumptions, system);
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
          .scale_out_bandwidth = system.scale_out.gpu_bandwidth() * gpus,
          .fp4 = system.gpu.fp4 * gpus,
          .fp8 = system.gpu.fp8 * gpus,
          .bf16 = system.gpu.bf16 * gpus,
          .max_power = wall_power_per_gpu(system, rack_design(system), system.gpu.max_power) * gpus,
          .with_sources = request.with_sources,
          .assumptions = assumptions};
}

}  // namespace racktwin
