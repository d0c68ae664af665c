#pragma once

#include <array>
#include <string>
#include <string_view>

namespace racktwin::training {

// What the backward pass computes again instead of keeping: the cheap ops' results, or whole layers.
enum class Recompute { none, selective, full };

// What moves to CPU memory. Of the activations, only those that HBM cannot hold.
enum class Offload { none, activations, optimizer, both };

inline constexpr int kMostMicroBatch = 4096;

// How a run is split over its GPUs. In a rank's index tp varies fastest, then cp, dp and pp. The ranks of a
// stage are also cut into expert groups of etp x ep, which replicate each other.
struct Split {
  int tp = 1;  // with sequence parallelism
  int cp = 1;
  int dp = 1;
  int pp = 1;
  int vp = 1;  // chunks of layers on each stage
  int ep = 1;
  int etp = 1;
  int micro_batch = 1;
  bool fsdp = false;
  Recompute recompute = Recompute::none;
  Offload offload = Offload::none;

  int stage_ranks() const { return tp * cp * dp; }
  int gpus() const { return stage_ranks() * pp; }
  int expert_ranks() const { return ep * etp; }
  // A lane's sequences come in multiples of this: Megatron's interleaved schedule takes micro-batches in
  // groups of pp.
  int batch_granule() const { return micro_batch * (vp > 1 ? pp : 1); }
  // The groups that should not straddle NVLink domains, those with the most traffic first.
  std::array<int, 3> whole_groups() const { return {tp, expert_ranks(), tp * cp}; }
  bool offloads_activations() const { return offload == Offload::activations || offload == Offload::both; }
  bool offloads_optimizer() const { return offload == Offload::optimizer || offload == Offload::both; }
  friend bool operator==(const Split&, const Split&) = default;
};

// A split as a user gives it, with the settings that are left to us.
struct PartialSplit {
  Split split;
  bool has_dp = false;
  bool has_micro_batch = false;
  bool has_fsdp = false;
  bool has_recompute = false;
  bool has_offload = false;
};

// tp=4,pp=8,cp=2,vp=8,ep=1,etp=1,dp=4,fsdp=0,recompute=none,offload=none; also tp8, tep8 and dep32.
PartialSplit parse_split(std::string_view text);
// What parse_split reads back. The micro-batch is no part of it.
std::string to_string(const Split& split);

Recompute parse_recompute(std::string_view name);
bool parse_switch(std::string_view text);
std::string to_string(Recompute recompute);
std::string to_string(Offload offload);

}  // namespace racktwin::training
