#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/system.hpp"

namespace racktwin::cli {
namespace {

void print_totals(const SystemResult& result) {
  const System& system = result.system;
  const auto rate_row = [](const char* name, FlopsPerSecond total, FlopsPerSecond each) {
    return each > FlopsPerSecond() ? std::vector<std::string>{name, show(total), show(each) + " per GPU"}
                                   : std::vector<std::string>{name, "none"};
  };
  TextTable table("lrl");
  table.row({"GPUs", show_count(result.gpus), system.gpu.name});
  table.row(
      {"CPUs", show_count(result.cpus), fmt::format("{}, {} cores each", system.cpu.name, system.cpu.cores)});
  table.row({"Compute trays", show_count(result.compute_trays),
             fmt::format("{} GPUs and {} CPUs each", system.tray.gpus, system.tray.cpus)});
  table.row({"Switch trays", show_count(result.switch_trays),
             fmt::format("{} switch chips per domain", system.nvlink.switch_chips)});
  table.row({"NVLink domains", show_count(result.nvlink_domains),
             fmt::format("{} GPUs each", system.gpus_per_domain())});
  table.row({"NVLink links", show_count(result.nvlink_links),
             fmt::format("{} per GPU", system.nvlink.links_per_gpu)});
  table.row({"NVLink, both ways", show(result.nvlink_bandwidth),
             show(system.nvlink.gpu_bandwidth()) + " per GPU, one way"});
  table.row({"Scale-out, one way", show(result.scale_out_bandwidth),
             show(system.scale_out.nic_bandwidth) + " per NIC, one per GPU"});
  table.row({"HBM", show(result.hbm), show(system.gpu.hbm) + " per GPU"});
  table.row({"HBM bandwidth", show(result.hbm_bandwidth), show(system.gpu.hbm_bandwidth) + " per GPU"});
  table.row({"CPU memory", show(result.cpu_memory),
             fmt::format("{} per CPU, {} one way to its GPUs", show(system.cpu.memory),
                         show(system.cpu.gpu_link_bandwidth))});
  table.row(rate_row("Dense FP4", result.fp4, system.gpu.fp4));
  table.row(rate_row("Dense FP8", result.fp8, system.gpu.fp8));
  table.row(rate_row("Dense BF16", result.bf16, system.gpu.bf16));
  table.row({"Power at full load", show(result.max_power),
             show(system.gpu.max_power) + " per GPU, plus hosts, switches and losses"});
  table.row(
      {"Rental", fmt::format("${:.2f}/GPU-hour", system.price.per_gpu / kDollarPerHour), system.price.basis});
  print(table.text());
}

void print_figures(const System& system, bool with_sources) {
  TextTable table("lrl");
  bool any = false;
  for (const Figure& figure : system.figures) {
    if (!figure.assumed && !with_sources) continue;
    table.row(
        {figure.key, figure.value, (figure.assumed && with_sources ? "assumed: " : "") + figure.source});
    any = true;
  }
  if (!any) return;
  print_heading(with_sources ? "Figures and their sources" : "Assumptions (--sources lists every figure)");
  print(table.text());
}

class SystemCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("NAME", "", "The system, as for --system", request_.system);
    declare_system(flags, request_.system);
    declare_budget(flags, request_.budget);
    flags.toggle("--sources", "List every figure with its source", with_sources_);
  }

  Exit run(const Common& common) override {
    const SystemResult result = describe_system(request_);
    common.deliver(result, [&] {
      print(fmt::format("{}: {}\n\n", bold(result.system.name), result.system.description));
      print_totals(result);
      print_figures(result.system, with_sources_);
    });
    return Exit::answered;
  }

 private:
  SystemRequest request_;
  bool with_sources_ = false;
};

}  // namespace

const CommandEntry kSystemCommand = {"system", "Describe a machine, from its parts",
                                     "racktwin system gb300-nvl72", make_command<SystemCommand>};

}  // namespace racktwin::cli
