#include "racktwin/launch/slurm.hpp"

#include "racktwin/core/arithmetic.hpp"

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

}  // namespace

void add_slurm_files(Bundle& bundle, const System& system, const Allocation& allocation,
                     std::string_view target, std::string_view body) {
  const int trays = system.nvlink.compute_trays;
  const std::string targets = fmt::format("{} and Slurm 26.11", target);
  std::string directives = fmt::format("#SBATCH --job-name=racktwin\n#SBATCH --nodes={}\n", allocation.nodes);
  if (trays > 1) directives += fmt::format("#SBATCH --segment={}\n", allocation.segment);
  directives += fmt::format("#SBATCH --gpus-per-node={}\n#SBATCH --exclusive\n", allocation.gpus_per_node);
  bundle.files.push_back(
      {kJobFile, script_header("Submit it from this folder, with your partition and time: sbatch job.sbatch",
                               targets, directives) +
                     R"(
# Segments are taken to be runs of this list, as they are where node names follow the racks.
mapfile -t node < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
# Options for every step, such as --container-image.
step=(--overlap --kill-on-bad-exit=1)

)" + std::string(body)});
  if (trays == 1) return;
  const int blocks = divide_up(allocation.nodes / allocation.segment, trays / allocation.segment);
  bundle.files.push_back(
      {"topology.conf",
       comment("For the cluster's administrator: a block is one NVLink domain. Put in your nodes' names.\n"
               "slurm.conf needs TopologyPlugin=topology/block, and SwitchType=switch/nvidia_imex for each "
               "job's IMEX channel.\n" +
               provenance(targets)) +
           topology(trays, blocks)});
}

}  // namespace racktwin::launch
