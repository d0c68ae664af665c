#include "racktwin/training/placement.hpp"

#include <numeric>

#include "racktwin/core/arithmetic.hpp"

namespace racktwin::training {

Seating::Seating(const Split& split, int gpus_per_domain) {
  int whole = 1;
  for (const int group : {split.tp, split.expert_ranks(), split.tp * split.cp}) {
    if (group <= gpus_per_domain && std::lcm(whole, group) <= gpus_per_domain) whole = std::lcm(whole, group);
  }
  per_domain = gpus_per_domain / whole * whole;
  domains = divide_up(split.gpus(), per_domain);

  const auto span = [&](int ranks, int stride) -> GroupSpan {
    const int extent = ranks * stride;
    if (extent > per_domain) return {ranks, std::max(1, per_domain / stride)};
    // Groups that do not tile a domain leave one astride two, and the others wait for it.
    return {ranks, domains == 1 || per_domain % extent == 0 ? ranks : divide_up(ranks, 2)};
  };
  tensor = span(split.tp, 1);
  context = span(split.cp, split.tp);
  expert_tensor = span(split.etp, 1);
  expert = span(split.ep, split.etp);
  data = span(split.cp * split.dp, split.tp);
  expert_data = span(std::max(1, split.stage_ranks() / split.expert_ranks()), split.expert_ranks());
  pipeline_crosses = split.pp > 1 && domains > 1;
}

}  // namespace racktwin::training
