#include "racktwin/diagnostics/nccl_suspects.hpp"

#include <cmath>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/fabric/collective_row.hpp"

namespace racktwin {
namespace {

struct Scenario {
  Suspect suspect;
  Fabric fabric;
  GroupSpan group;
  bool switch_reduction = true;
};

std::vector<Scenario> scenarios(const System& system, const Fabric& healthy, GroupSpan group) {
  const std::string list_links = "run `nvidia-smi nvlink -s` on every tray, and check its output";
  std::vector<Scenario> all{
      {{"link", "a lost link on one GPU", list_links}, Fabric(system, {.links = {{0, 0}}}), group},
      {{"in_switch_off", "in-switch reduction is off",
        "look at NCCL_NVLS_ENABLE, and for NVLS in the log of NCCL_DEBUG=INFO"},
       healthy,
       group,
       false}};
  if (system.nvlink.switch_trays_per_island() > 2) {
    all.push_back(
        {{"switch_tray", "a lost switch tray", list_links}, Fabric(system, {.switch_trays = {0}}), group});
    all.push_back({{"two_switch_trays", "two lost switch trays", list_links},
                   Fabric(system, {.switch_trays = {0, 1}}),
                   group});
  }
  if (const int tray = system.tray.gpus; group.per_domain > tray) {
    all.push_back({{"no_multi_node_nvlink", "traffic leaves the NVLink domain at every tray",
                    "look at NCCL_MNNVL_ENABLE and the IMEX service"},
                   healthy,
                   {group.ranks, tray}});
    if (group.per_domain > 2 * tray) {
      all.push_back(
          {{"split_domain", "traffic leaves the NVLink domain: the job has half as many GPUs in each",
            "compare the fabric's cluster and clique ids in `nvidia-smi -q` across trays"},
           healthy,
           {group.ranks, divide_up(group.per_domain, 2)}});
    }
  } else {
    all.push_back({{"no_nvlink", "traffic leaves the NVLink domain: no GPU reaches another directly",
                    "look at NCCL_P2P_DISABLE and the fabric manager"},
                   healthy,
                   {group.ranks, 1}});
  }
  System slow_network = system;
  slow_network.scale_out.nic_bandwidth *= 0.5;
  all.push_back({{"slow_network", "a NIC or an uplink gives half its rate",
                  "look at each port's rate, and test the NICs in pairs"},
                 Fabric(slow_network),
                 group});
  return all;
}

}  // namespace

std::vector<Suspect> rank_suspects(const System& system, Collective op, GroupSpan group,
                                   const std::vector<CheckedRow>& rows, double noise) {
  constexpr double kNoEffect = 0.99;
  const Fabric healthy(system);
  std::vector<std::pair<double, Suspect>> by_misfit;
  for (Scenario& scenario : scenarios(system, healthy, group)) {
    std::vector<double> speeds;
    std::vector<double> misfits;
    for (const CheckedRow& row : rows) {
      if (!row.is_judged()) continue;
      const CollectiveQuestion faulty{.op = op,
                                      .size = row.measured.size,
                                      .group = scenario.group,
                                      .switch_reduction = scenario.switch_reduction};
      speeds.push_back(healthy.collective(op, faulty.size, group, Caller::nccl).time /
                       answer(scenario.fabric, faulty).time);
      misfits.push_back(std::abs(std::log(row.speed() / speeds.back())));
    }
    const double misfit = quantile(misfits, 0.5);
    scenario.suspect.speed = quantile(speeds, 0.5);
    scenario.suspect.fits = misfit <= std::log1p(noise);
    if (scenario.suspect.speed < kNoEffect) by_misfit.emplace_back(misfit, std::move(scenario.suspect));
  }
  std::ranges::stable_sort(by_misfit, {}, &std::pair<double, Suspect>::first);
  std::vector<Suspect> suspects;
  suspects.reserve(by_misfit.size());
  for (auto& [misfit, suspect] : by_misfit) suspects.push_back(std::move(suspect));
  return suspects;
}

}  // namespace racktwin
