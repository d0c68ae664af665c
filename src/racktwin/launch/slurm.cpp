#include "racktwin/launch/slurm.hpp"

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/serving/deployment.hpp"

namespace racktwin::launch {
namespace {

// One block for each NVLink domain. Each size after the first is twice the one before.
std::string topology(int trays, int blocks) {
  const auto digits = std::max<std::size_t>(3, std::to_string(trays * blocks).size());
  std::string text;
  for (int block = 0; block < blocks; ++block)
    text += fmt::format("BlockName=rack{} Nodes=gb[{:0{}}-{:0{}}]\n", block + 1, block * trays + 1, digits,
                        (block + 1) * trays, digits);
  text += fmt::format("BlockSizes={}", trays);
  for (int size = 2; size <= blocks; size *= 2) text += fmt::format(",{}", size * trays);
  return text + "\n";
}

std::string component_directives(const System& system, const Allocation& allocation, int nodes, int segment) {
  std::string lines = fmt::format("#SBATCH --nodes={}\n", nodes);
  if (system.nvlink.compute_trays > 1) lines += fmt::format("#SBATCH --segment={}\n", segment);
  lines += fmt::format("#SBATCH --gpus-per-node={}\n", allocation.gpus_per_node);
  if (!allocation.shares_node) return lines + "#SBATCH --exclusive\n";
  return lines + fmt::format("#SBATCH --cpus-per-gpu={}\n#SBATCH --mem-per-gpu={:.0f}G\n",
                             std::max(1, system.cpu.cores * system.tray.cpus / system.tray.gpus),
                             host_memory_per_gpu(system) / kGibibyte);
}

}  // namespace

void add_slurm_files(Bundle& bundle, const System& system, const Allocation& allocation,
                     std::string_view target, std::string_view body) {
  const int trays = system.nvlink.compute_trays;
  const std::string targets = fmt::format("{} and Slurm 26.11", target);
  const int whole = allocation.nodes - allocation.remainder;
  std::string directives =
      "#SBATCH --job-name=racktwin\n" + component_directives(system, allocation, whole, allocation.segment);
  std::string_view purpose = "Submit it from this folder, with your partition and time: sbatch job.sbatch";
  std::string_view hosts = R"("$SLURM_JOB_NODELIST")";
  if (allocation.remainder > 0) {
    directives += "#SBATCH hetjob\n" +
                  component_directives(system, allocation, allocation.remainder, allocation.remainder);
    purpose =
        "Submit it from this folder, with your time, and one partition for both of its components:\n"
        "SBATCH_PARTITION=NAME sbatch job.sbatch";
    hosts = R"("$SLURM_JOB_NODELIST_HET_GROUP_0,$SLURM_JOB_NODELIST_HET_GROUP_1")";
  }
  bundle.gpus = allocation.nodes * allocation.gpus_per_node;
  bundle.files.push_back({kJobFile, script_header(purpose, targets, directives) + fmt::format(R"(
# Segments are taken to be runs of this list, as they are where node names follow the racks.
mapfile -t node < <(scontrol show hostnames {})
# Options for every step, such as --container-image.
step=(--overlap --kill-on-bad-exit=1)

{})",
                                                                                              hosts, body)});
  if (trays == 1) return;
  const int blocks = divide_up(divide_up(allocation.nodes, allocation.segment), trays / allocation.segment);
  bundle.files.push_back(
      {"topology.conf",
       comment("For the cluster's administrator: a block is one NVLink domain. Put in your nodes' names.\n"
               "slurm.conf needs TopologyPlugin=topology/block, and SwitchType=switch/nvidia_imex for each "
               "job's IMEX channel.\n" +
               provenance(targets)) +
           topology(trays, blocks)});
}

}  // namespace racktwin::launch
