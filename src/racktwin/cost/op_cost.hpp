#pragma once

#include "racktwin/cost/batch.hpp"
#include "racktwin/cost/platform.hpp"
#include "racktwin/placement/ranks.hpp"

namespace racktwin {

struct OpTime {
  Seconds time;
  Seconds fixed;
  Seconds memory_bound;
  Seconds arithmetic_bound;
  Seconds wire_bound;
  // What stands in for a measurement that is missing, if anything does.
  std::string_view assumption;
};

// An op, with what its price needs to know of its place in the Program.
struct PlacedOp {
  Op op;
  int read_width = 0;            // of all its inputs
  bool on_side_branch = false;   // it can run beside the routed experts
  bool crosses_domains = false;  // for a Relay

  friend bool operator==(const PlacedOp&, const PlacedOp&) = default;
};

// The kernel of a Mix or a Select. `sequences` have the entries of this rank's share of the cache. Unless its
// queries are folded, dense latent attention's prefill reads keys and values that the caller has expanded.
KernelCost mixing_kernel(const Kernels& kernels, const Op& op, Phase phase, Sequences sequences,
                         Format cache = Format::bf16);

// Prices single ops of one worker. Each op has a part that depends only on how many tokens the batch has, and
// those that read the cache also have one that depends on their contexts.
class OpCost {
 public:
  OpCost(const Platform& platform, const Program& program);

  OpTime for_tokens(const PlacedOp& placed, const Batch& batch) const;
  OpTime for_contexts(const PlacedOp& placed, const Batch& batch) const;
  OpTime for_adapters(const PlacedOp& placed, const Batch& batch) const;
  static bool depends_on_contexts(const Op& op);

  const WorkerPlacement& placement() const { return placement_; }

 private:
  class Sum;

  TransferCost transfer(const PlacedOp& placed, const Batch& batch) const;
  ExpertLoad load_on(const ExpertSlots& slots, int top_k, const Batch& batch) const;
  void add_linear(Sum& sum, const Op& op, double rows) const;
  void add_fold(Sum& sum, const Op& op, const Fold& fold, double rows) const;
  void add_absorption(Sum& sum, const Op& op, const Batch& batch) const;
  void add_expansion(Sum& sum, const Op& op, const Batch& batch) const;
  OpTime for_rows(const PlacedOp& placed, const Batch& batch) const;

  const Platform* platform_;
  Layout layout_;
  WorkerPlacement placement_;
  Format activations_;
  Format cache_;
};

}  // namespace racktwin
