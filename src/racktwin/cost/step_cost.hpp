#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "racktwin/cost/op_cost.hpp"
#include "racktwin/cost/step_time.hpp"

namespace racktwin {

// Prices steps of one worker: arithmetic over its distinct ops, with no allocation.
class StepCost {
 public:
  // `stages` come from lower_stages. The platform must outlive this.
  // Decode steps of more than `largest_graph` sequences run outside CUDA graphs.
  StepCost(const Platform& platform, std::span<const Program> stages, std::optional<int> largest_graph = {});

  // One micro-batch through every stage, and the drafting for its next step.
  StepTime price(const Batch& batch) const { return price(batch, price_tokens(batch)); }

  // The same in two parts, so that a caller may keep the first, which does not depend on contexts.
  StepTime price_tokens(const Batch& batch) const;
  StepTime price(const Batch& batch, StepTime tokens_part) const;

  // What stands in for missing measurements in the price of such a batch.
  std::vector<std::string> assumptions(const Batch& batch) const;

 private:
  struct Entry {
    PlacedOp placed;
    std::vector<int> repeats_by_stage;
    int repeats = 0;
  };
  struct Entries {
    std::vector<Entry> all;
    std::vector<Entry> contextual;
  };
  // Of one stage.
  struct Launches {
    double ops = 0;
    double transfers = 0;
    double composite_mixers = 0;
    double expert_layers = 0;
  };
  using Part = OpTime (OpCost::*)(const PlacedOp&, const Batch&) const;

  void collect(const Pass& pass, int stage, Entries& entries) const;
  template <Part part>
  void add_pass(StepTime& step, const std::vector<Entry>& entries, const Batch& batch, double times) const;
  template <Part part>
  void add_passes(StepTime& step, std::vector<Entry> Entries::* which, const Batch& batch) const;

  void add_encoding(StepTime& step, const Batch& batch) const;
  Seconds host_work(const Batch& batch) const;
  Seconds host_prefill(const Batch& batch) const;
  Seconds eager_launching(const Batch& batch) const;

  const EngineTiming* timing_;
  OpCost ops_;
  int stages_;
  Entries forward_;
  Entries draft_;
  Entries vision_;
  bool drafts_at_once_;
  Launches launches_;
  bool has_lanes_;
  bool splits_sequences_;
  std::optional<int> largest_graph_;
};

}  // namespace racktwin
