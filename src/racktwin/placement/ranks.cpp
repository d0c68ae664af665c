#include "racktwin/placement/ranks.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "racktwin/core/arithmetic.hpp"

namespace racktwin {

RankPlacement::RankPlacement(int ranks, std::span<const int> groups, int gpus_per_domain, Fill fill)
    : ranks_(ranks) {
  int unit = 1;
  for (const int group : groups) {
    if (group <= gpus_per_domain && std::lcm(unit, group) <= gpus_per_domain) unit = std::lcm(unit, group);
  }
  const int most = gpus_per_domain / unit * unit;
  ranks_per_domain_ = fill == Fill::full ? most : round_up(divide_up(ranks, divide_up(ranks, most)), unit);
}

GroupSpan RankPlacement::span(int members, int stride) const {
  const int extent = members * stride;
  if (extent > ranks_per_domain_) return {members, std::max(1, ranks_per_domain_ / stride)};
  // Groups that do not tile a domain leave one astride two, and the others wait for it.
  const bool tiles = ranks_ <= ranks_per_domain_ || ranks_per_domain_ % extent == 0;
  return {members, tiles ? members : divide_up(members, 2)};
}

WorkerPlacement::WorkerPlacement(const Layout& layout, int gpus_per_domain)
    : RankPlacement(layout.gpus(),
                    std::array{layout.tp, layout.tp * layout.cp, layout.stage_ranks(), layout.gpus()},
                    gpus_per_domain, Fill::even),
      layout_(layout) {}

GroupSpan WorkerPlacement::span(Group group) const {
  return RankPlacement::span(group_size(layout_, group), group_stride(layout_, group));
}

bool WorkerPlacement::crosses_after(int stage) const {
  const int first = stage * layout_.stage_ranks();
  return domain_of(first) != domain_of(first + 2 * layout_.stage_ranks() - 1);
}

std::vector<std::vector<int>> place_ranks(GroupSpan group, int gpus_per_domain) {
  std::vector<std::vector<int>> places(divide_up(group.ranks, group.per_domain));
  for (int rank = 0; rank < group.ranks; ++rank) {
    const int domain = rank / group.per_domain;
    places[domain].push_back(domain * gpus_per_domain + rank % group.per_domain);
  }
  return places;
}

}  // namespace racktwin
