#include "racktwin/commands/system.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

void print_totals(Report& out, const SystemResult& result) {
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
             system.nvlink.is_mesh()
                 ? "each GPU has its own link to each other one"
                 : fmt::format("{} switch chips per domain", system.nvlink.switch_chips)});
  table.row({system.nvlink.name + " domains", show_count(result.nvlink_domains),
             fmt::format("{} GPUs each", system.gpus_per_domain())});
  table.row({system.nvlink.name + " links", show_count(result.nvlink_links),
             fmt::format("{} per GPU", system.nvlink.links_per_gpu)});
  table.row({system.nvlink.name + ", both ways", show(result.nvlink_bandwidth),
             show(system.nvlink.gpu_bandwidth()) + " per GPU, one way"});
  table.row({"Scale-out, one way", show(result.scale_out_bandwidth),
             show(system.scale_out.gpu_bandwidth()) + " per GPU"});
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
  out.add(table);
}

void print_figures(Report& out, const System& system, bool with_sources) {
  TextTable table("lrl");
  bool any = false;
  for (const Figure& figure : system.figures) {
    if (!figure.assumed && !with_sources) continue;
    table.row(
        {figure.key, figure.value, (figure.assumed && with_sources ? "assumed: " : "") + figure.source});
    any = true;
  }
  if (!any) return;
  out.heading(with_sources ? "Figures and their sources" : "Assumptions (--sources lists every figure)");
  out.add(table);
}

}  // namespace

Json to_json(const SystemResult& result) {
  Json figures = Json::array();
  for (const Figure& figure : result.system.figures) {
    figures.push_back({{"key", figure.key},
                       {"value", figure.value},
                       {"source", figure.source},
                       {"assumed", figure.assumed}});
  }
  return {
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
      {"assumptions", result.assumptions},
  };
}

void print_report(Report& out, const SystemResult& result) {
  out.format("{}: {}\n\n", bold(result.system.name), result.system.description);
  for (const std::string& line : result.assumptions) out.format("  {}\n\n", line);
  print_totals(out, result);
  print_figures(out, result.system, result.with_sources);
}

}  // namespace racktwin
